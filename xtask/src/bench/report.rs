//! Medians and ratios, as a table and as a chart.

use super::subject::Sample;
use super::workloads::Workload;

/// Each pair is upstream's median, then oarsman's.
pub struct Row {
    name: &'static str,
    wall_seconds: [f64; 2],
    cpu_milliseconds: [f64; 2],
    mebibytes: [f64; 2],
    writes: [f64; 2],
    events: [f64; 2],
    conflicts: [f64; 2],
}

impl Row {
    pub fn new(workload: &Workload, samples: &[Vec<Sample>; 2]) -> Self {
        let medians = |figure: &dyn Fn(&Sample) -> f64| {
            samples
                .each_ref()
                .map(|samples| median(samples.iter().map(figure).collect()))
        };
        let pods = f64::from(workload.pods.max(1));
        Self {
            name: workload.name,
            wall_seconds: medians(&|sample| sample.wall.as_secs_f64()),
            cpu_milliseconds: medians(&|sample| sample.cpu.as_secs_f64() * 1000.0 / pods),
            mebibytes: medians(&|sample| sample.peak_kib as f64 / 1024.0),
            writes: medians(&|sample| sample.writes.all as f64 / pods),
            events: medians(&|sample| sample.writes.events as f64),
            conflicts: medians(&|sample| sample.writes.conflicts as f64),
        }
    }
}

/// Of at least one.
pub fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[(figures.len() - 1) / 2].midpoint(figures[figures.len() / 2])
}

/// To three significant digits.
fn figure(value: f64) -> String {
    let decimals = if value == 0.0 { 0.0 } else { 2.0 - value.log10().floor() };
    format!("{value:.0$}", decimals.clamp(0.0, 3.0) as usize)
}

/// `baseline` names what oarsman is compared with.
pub fn table(rows: &[Row], baseline: &str) -> String {
    let cell = |[theirs, ours]: [f64; 2]| match theirs {
        0.0 => format!("{} / 0", figure(ours)),
        _ => format!("{} / {} = **{:.2}**", figure(ours), figure(theirs), ours / theirs),
    };
    let line = |row: &Row| {
        let cells = [row.wall_seconds, row.cpu_milliseconds, row.mebibytes, row.writes]
            .map(cell)
            .join(" | ");
        format!(
            "| {} | {cells} | {} / {} | {} / {} |\n",
            row.name, row.events[1], row.events[0], row.conflicts[1], row.conflicts[0]
        )
    };
    let columns = "Wall, s | CPU, ms a pod | Peak memory, MiB | Writes a pod | Events | Conflicts";
    format!("| oarsman / {baseline} | {columns} |\n|---|---|---|---|---|---|---|\n")
        + &rows.iter().map(line).collect::<String>()
}

pub fn chart(rows: &[Row]) -> String {
    const SERIES: [(&str, &str); 3] = [("wall time", "#0072b2"), ("CPU", "#e69f00"), ("peak memory", "#009e73")];
    let left = 270.0;
    let unit = 400.0;
    let top = 50.0;
    let pitch = 46.0;
    let bottom = top + pitch * rows.len() as f64;
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="820" height="{}" font-family="sans-serif" font-size="12">"#,
        bottom + 10.0
    );
    svg += "\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n<text x=\"10\" y=\"20\" font-weight=\"bold\">oarsman / upstream (shorter is better)</text>\n";
    for (at, (label, colour)) in SERIES.iter().enumerate() {
        svg += &format!(
            "<text x=\"{}\" y=\"20\" fill=\"{colour}\">■ {label}</text>\n",
            left + 90.0 * at as f64
        );
    }
    for (position, row) in rows.iter().enumerate() {
        let y = top + pitch * position as f64;
        svg += &format!(
            "<text x=\"{}\" y=\"{}\" text-anchor=\"end\">{}</text>\n",
            left - 8.0,
            y + 22.0,
            row.name
        );
        for (at, [theirs, ours]) in [row.wall_seconds, row.cpu_milliseconds, row.mebibytes]
            .into_iter()
            .enumerate()
        {
            let ratio = ours / theirs;
            let y = y + 12.0 * at as f64;
            let width = unit * ratio.min(1.25);
            svg += &format!(
                "<rect x=\"{left}\" y=\"{y}\" width=\"{width:.1}\" height=\"11\" fill=\"{}\"/>",
                SERIES[at].1
            );
            svg += &format!(
                "<text x=\"{:.1}\" y=\"{}\" font-size=\"10\">{ratio:.2}</text>\n",
                left + width + 4.0,
                y + 9.0
            );
        }
    }
    let line = left + unit;
    svg + &format!(
        "<path d=\"M{line} 44V{bottom}\" stroke=\"gray\" stroke-dasharray=\"4\"/><text x=\"{line}\" y=\"38\" text-anchor=\"middle\">upstream</text>\n</svg>\n"
    )
}
