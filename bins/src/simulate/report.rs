//! A run, for people and for scripts.

use std::io::IsTerminal;
use std::time::Duration;

use oarsman_simulate::{Entry, Named, Run, Workload};
use serde_json::{Value, json};

use super::answer::in_words;
use super::fold::fold;

/// Words that make a line of the timeline red.
const BAD_SIGNS: [&str; 4] = ["failed with", "rejected", "Fail", "warning:"];

/// With its ANSI code.
#[derive(Clone, Copy)]
enum Style {
    Plain = 0,
    Bold = 1,
    Red = 31,
    Green = 32,
}

struct Page {
    text: String,
    has_colour: bool,
}

struct Cell {
    heading: &'static str,
    text: String,
}

/// The answer comes first, and ends with the `caveat`.
pub fn text(run: &Run, caveat: Option<&str>) -> String {
    let has_colour = std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
    let mut page = Page {
        text: String::new(),
        has_colour,
    };
    page.answers(&run.workloads, caveat);
    page.timeline(&run.entries);

    let has_namespaces = run
        .workloads
        .iter()
        .any(|workload| workload.name.key.namespace() != "default");
    for of_one_kind in run.workloads.chunk_by(|a, b| a.name.kind == b.name.kind) {
        page.line("", Style::Plain);
        page.table(of_one_kind, usize::from(!has_namespaces));
    }

    if !run.workloads.is_empty() {
        page.line("", Style::Plain);
    }
    for workload in &run.workloads {
        page.line(
            &format!("{}: {}", title(&workload.name), workload.summary),
            Style::Plain,
        );
    }

    let troubled: Vec<_> = run
        .workloads
        .iter()
        .filter(|workload| !workload.standing.is_good())
        .collect();
    if !troubled.is_empty() {
        page.line("", Style::Plain);
    }
    for workload in troubled {
        let reason = workload.reason.as_deref().unwrap_or_default();
        page.line(
            &format!("{}: {:?}: {reason}", title(&workload.name), workload.standing),
            Style::Plain,
        );
    }
    page.text
}

impl Page {
    fn answers(&mut self, workloads: &[Workload], caveat: Option<&str>) {
        for Workload {
            name, answer, standing, ..
        } in workloads
        {
            let is_bad = answer.downtime || !standing.is_good();
            let end = if standing.is_good() {
                String::new()
            } else {
                format!("; ends {standing:?}")
            };
            self.line(
                &format!("{}: {}{end}", title(name), in_words(answer)),
                if is_bad { Style::Red } else { Style::Bold },
            );
        }
        if let Some(caveat) = caveat {
            self.line(caveat, Style::Plain);
        }
        self.line("", Style::Plain);
    }

    fn timeline(&mut self, entries: &[Entry]) {
        let lines = fold(entries);
        let width = lines.iter().map(|line| line.workload.len()).max().unwrap_or(0);
        for line in lines {
            let time = clock(line.time);
            if line.workload.is_empty() {
                self.line(&format!("{time:>8}  {}", line.words), Style::Bold);
                continue;
            }
            let is_bad = BAD_SIGNS.iter().any(|sign| line.words.contains(sign));
            let text = format!("{time:>8}  {:width$}  {}", line.workload, line.words);
            self.line(&text, if is_bad { Style::Red } else { Style::Plain });
        }
    }

    fn table(&mut self, workloads: &[Workload], first_column: usize) {
        let rows: Vec<_> = workloads
            .iter()
            .map(|workload| row(workload).split_off(first_column))
            .collect();
        let headings: Vec<_> = rows[0].iter().map(|cell| cell.heading).collect();
        let mut widths: Vec<_> = headings.iter().map(|heading| heading.len()).collect();
        for row in &rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.text.len().max(*width);
            }
        }
        let aligned = |cells: Vec<&str>| {
            let padded: Vec<_> = cells
                .iter()
                .zip(&widths)
                .map(|(cell, width)| format!("{cell:width$}"))
                .collect();
            padded.join("   ").trim_end().to_owned()
        };
        self.line(&aligned(headings), Style::Bold);
        for (row, workload) in rows.iter().zip(workloads) {
            let style = if workload.standing.is_good() {
                Style::Green
            } else {
                Style::Red
            };
            self.line(&aligned(row.iter().map(|cell| cell.text.as_str()).collect()), style);
        }
    }

    fn line(&mut self, text: &str, style: Style) {
        let text = crate::plain(text);
        let line = match style as u8 {
            code @ 1.. if self.has_colour => format!("\x1b[{code}m{text}\x1b[0m\n"),
            _ => format!("{text}\n"),
        };
        self.text.push_str(&line);
    }
}

/// Such as `job/train`.
fn title(workload: &Named) -> String {
    format!("{}/{}", workload.kind.to_lowercase(), workload.key.name())
}

fn clock(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        seconds => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
    }
}

/// It starts with the namespace.
fn row(workload: &Workload) -> Vec<Cell> {
    let cell = |heading, text| Cell { heading, text };
    let counts = workload.counts;
    let mut row = vec![
        cell("NAMESPACE", workload.name.key.namespace().to_owned()),
        cell("NAME", title(&workload.name)),
        cell("STATUS", format!("{:?}", workload.standing)),
    ];
    let ready = cell("READY", format!("{}/{}", counts.ready, counts.wanted));
    row.extend(match workload.name.kind.as_str() {
        "Job" => [
            cell("COMPLETIONS", format!("{}/{}", counts.succeeded, counts.wanted)),
            cell("FAILED", counts.failed.to_string()),
        ],
        "CronJob" => {
            let runs = workload.runs.unwrap_or_default();
            [
                cell("RUNS COMPLETE", format!("{}/{}", runs.complete, runs.started)),
                cell("FAILED", runs.failed.to_string()),
            ]
        }
        "StatefulSet" | "Deployment" | "DaemonSet" => [ready, cell("UP-TO-DATE", counts.updated.to_string())],
        _ => [ready, cell("CURRENT", counts.current.to_string())],
    });
    row
}

pub fn json(run: &Run, warnings: &[String]) -> String {
    let named =
        |Named { kind, key, .. }: &Named| json!({"kind": kind, "namespace": key.namespace(), "name": key.name()});
    let entry = |entry: &Entry| {
        json!({
            "seconds": entry.time.as_millis() as f64 / 1000.0, "type": entry.what, "message": entry.message,
            "workload": entry.workload.as_ref().map(named), "object": entry.object.as_ref().map(named),
        })
    };
    let workload = |workload: &Workload| {
        let figures = workload.figures;
        json!({
            "seconds": figures.took.map(|took| took.as_secs()), "mostPods": figures.most_pods,
            "mostPodsWithStopping": figures.most_with_stopping, "fewestAvailable": figures.fewest_available,
            "answer": workload.answer, "runs": workload.runs, "summary": workload.summary,
            "kind": workload.name.kind, "namespace": workload.name.key.namespace(), "name": workload.name.key.name(),
            "result": format!("{:?}", workload.standing), "reason": workload.reason,
            "status": workload.status,
        })
    };
    // One entry a line: a tree of half a million entries would take far more memory than their text.
    let timeline: Vec<_> = run.entries.iter().map(|one| entry(one).to_string()).collect();
    let workloads: Value = run.workloads.iter().map(workload).collect();
    let warnings = json!(warnings);
    let seconds = run.elapsed.as_secs();
    let timeline = timeline.join(",\n");
    format!(
        "{{\"seconds\":{seconds},\"warnings\":{warnings},\"workloads\":{workloads},\"timeline\":[\n{timeline}\n]}}\n"
    )
}
