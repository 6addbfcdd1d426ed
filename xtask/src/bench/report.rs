//! Medians and ratios, as a table and as a chart.

use super::subject::Sample;
use super::workloads::Workload;

/// Each pair is upstream's median, then oarsman's.
pub struct Row {
    pub name: String,
    pub wall_seconds: [f64; 2],
    pub server_busy: [f64; 2],
    pub mebibytes: [f64; 2],
    /// For each pod, so this and the next are `None` where the pods are not counted.
    pub cpu_milliseconds: Option<[f64; 2]>,
    pub writes: Option<[f64; 2]>,
    pub remarks: Vec<String>,
}

impl Row {
    pub fn new(workload: &Workload, samples: &[Vec<Sample>; 2]) -> Self {
        let pods = f64::from(workload.pods.max(1));
        let events = medians(samples, |sample| sample.writes.events as f64);
        let conflicts = medians(samples, |sample| sample.writes.conflicts as f64);
        let mut remarks = Vec::new();
        for (counts, what) in [(events, "events"), (conflicts, "conflicts")] {
            if counts != [0.0; 2] {
                remarks.push(format!("{} {what}", both(counts, 0)));
            }
        }
        Self {
            name: workload.name.into(),
            wall_seconds: medians(samples, |sample| sample.wall.as_secs_f64()),
            server_busy: medians(samples, |sample| sample.server_busy),
            mebibytes: medians(samples, |sample| sample.peak_kib as f64 / 1024.0),
            cpu_milliseconds: Some(medians(samples, |sample| sample.cpu.as_secs_f64() * 1000.0 / pods)),
            writes: Some(medians(samples, |sample| sample.writes.all as f64 / pods)),
            remarks,
        }
    }
}

pub fn medians<S>(samples: &[Vec<S>; 2], figure: impl Fn(&S) -> f64) -> [f64; 2] {
    samples
        .each_ref()
        .map(|samples| median(samples.iter().map(&figure).collect()))
}

/// oarsman's figure, then upstream's.
pub fn both([theirs, ours]: [f64; 2], decimals: usize) -> String {
    format!("{ours:.decimals$} / {theirs:.decimals$}")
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
    let columns = "Wall, s | Server busy, % | CPU, ms a pod | Peak memory, MiB | Writes a pod | Also";
    let mut table = format!("| oarsman / {baseline} | {columns} |\n|---|---|---|---|---|---|---|\n");
    for row in rows {
        let cells = [
            row.name.clone(),
            with_ratio(row.wall_seconds),
            both(row.server_busy.map(|share| share * 100.0), 0),
            row.cpu_milliseconds.map(with_ratio).unwrap_or_default(),
            with_ratio(row.mebibytes),
            row.writes.map(with_ratio).unwrap_or_default(),
            row.remarks.join("; "),
        ];
        table += &format!("| {} |\n", cells.join(" | "));
    }
    table
}

pub fn with_ratio([theirs, ours]: [f64; 2]) -> String {
    if theirs == 0.0 {
        return format!("{} / 0", figure(ours));
    }
    let ratio = ours / theirs;
    let decimals = if ratio < 0.02 { 3 } else { 2 };
    format!("{} / {} = **{ratio:.decimals$}**", figure(ours), figure(theirs))
}

pub fn chart(rows: &[Row]) -> String {
    const SERIES: [(&str, &str); 3] = [("wall time", "#0072b2"), ("CPU", "#e69f00"), ("peak memory", "#009e73")];
    let left = 320.0;
    let unit = 400.0;
    let top = 50.0;
    let pitch = 46.0;
    let bottom = top + pitch * rows.len() as f64;
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="870" height="{}" font-family="sans-serif" font-size="12">"#,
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
        let series = [Some(row.wall_seconds), row.cpu_milliseconds, Some(row.mebibytes)];
        for (at, figures) in series.into_iter().enumerate() {
            let Some([theirs, ours]) = figures else { continue };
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
