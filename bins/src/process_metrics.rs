//! `oarsman_build_info`, and on Linux the `process_*` metrics that every Prometheus client has.

use oarsman_core::Registry;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

pub fn register(registry: &mut Registry) {
    let build = Family::<[(&str, &str); 1], Gauge>::default();
    build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
    registry.register("oarsman_build_info", "Always 1, with the version as a label", build);
    #[cfg(target_os = "linux")]
    registry.register_collector(Box::new(linux::ThisProcess));
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fmt;

    use procfs::ProcResult;
    use procfs::process::{LimitValue, Process};
    use prometheus_client::collector::Collector;
    use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
    use prometheus_client::metrics::counter::ConstCounter;
    use prometheus_client::metrics::gauge::ConstGauge;

    #[derive(Debug)]
    pub struct ThisProcess;

    struct Usage {
        cpu_seconds: f64,
        /// Each with its name and its help.
        gauges: Vec<(&'static str, &'static str, u64)>,
    }

    impl Collector for ThisProcess {
        fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
            // The other metrics are still worth serving where /proc cannot be read.
            let Ok(usage) = usage() else { return Ok(()) };
            let mut put = |name, help, metric: &dyn EncodeMetric| {
                metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
            };
            put(
                "process_cpu_seconds",
                "User and system CPU time",
                &ConstCounter::new(usage.cpu_seconds),
            )?;
            for (name, help, value) in usage.gauges {
                put(name, help, &ConstGauge::new(value))?;
            }
            Ok(())
        }
    }

    fn usage() -> ProcResult<Usage> {
        let process = Process::myself()?;
        let stat = process.stat()?;
        let ticks = procfs::ticks_per_second().max(1);
        let started = procfs::boot_time_secs()? + stat.starttime / ticks;
        let mut gauges = vec![
            (
                "process_resident_memory_bytes",
                "Resident memory",
                stat.rss * procfs::page_size(),
            ),
            ("process_virtual_memory_bytes", "Virtual memory", stat.vsize),
            (
                "process_start_time_seconds",
                "When it started, since the Unix epoch",
                started,
            ),
            ("process_threads", "Threads", stat.num_threads.unsigned_abs()),
            ("process_open_fds", "Open file descriptors", process.fd_count()? as u64),
        ];
        if let LimitValue::Value(most) = process.limits()?.max_open_files.soft_limit {
            gauges.push(("process_max_fds", "The most file descriptors that may be open", most));
        }
        Ok(Usage {
            cpu_seconds: (stat.utime + stat.stime) as f64 / ticks as f64,
            gauges,
        })
    }
}
