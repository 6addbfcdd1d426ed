//! A run, for people and for scripts.

use std::io::IsTerminal;
use std::time::Duration;

use serde_json::{Value, json};

use super::engine::{Run, Workload};
use super::fold::fold;
use super::timeline::{Entry, Named};
use crate::cli::Kind;

const BOLD: u8 = 1;
const RED: u8 = 31;
const GREEN: u8 = 32;

pub fn text(run: &Run) -> String {
    let colour = std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
    let paint = |line: String, code: Option<u8>| match code.filter(|_| colour) {
        Some(code) => format!("\x1b[{code}m{line}\x1b[0m\n"),
        None => line + "\n",
    };
    let lines = fold(&run.entries);
    let width = lines.iter().map(|line| line.1.len()).max().unwrap_or(0);
    let mut out = String::new();
    for (time, workload, words) in lines {
        let bad = ["failed with", "rejected", "Fail", "warning:"].iter().any(|sign| words.contains(sign));
        out += &match workload.as_str() {
            "" => paint(format!("{:>8}  {words}", clock(time)), Some(BOLD)),
            _ => paint(format!("{:>8}  {workload:width$}  {words}", clock(time)), bad.then_some(RED)),
        };
    }
    for group in run.workloads.chunk_by(|a, b| a.kind == b.kind) {
        let namespaces = run.workloads.iter().any(|workload| workload.key.namespace() != "default");
        let rows: Vec<_> = group.iter().map(|workload| row(workload).split_off(usize::from(!namespaces))).collect();
        let widths: Vec<_> = (0..rows[0].len())
            .map(|at| rows.iter().map(|row| row[at].1.len()).fold(rows[0][at].0.len(), usize::max))
            .collect();
        let join = |cells: Vec<&str>| {
            cells
                .iter()
                .zip(&widths)
                .map(|(cell, width)| format!("{cell:width$}   "))
                .collect::<String>()
                .trim_end()
                .to_owned()
        };
        out += "\n";
        out += &paint(join(rows[0].iter().map(|cell| cell.0).collect()), Some(BOLD));
        for (row, workload) in rows.iter().zip(group) {
            out += &paint(
                join(row.iter().map(|cell| cell.1.as_str()).collect()),
                Some(if workload.standing.is_good() { GREEN } else { RED }),
            );
        }
    }
    let reasons = run.workloads.iter().filter(|workload| !workload.standing.is_good()).map(|workload| {
        format!("{}/{}: {:?}: {}\n", workload.kind.name(), workload.key.name(), workload.standing, workload.reason)
    });
    match reasons.collect::<String>() {
        reasons if reasons.is_empty() => out,
        reasons => format!("{out}\n{reasons}"),
    }
}

fn clock(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        seconds => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
    }
}

/// Headings and cells, starting with the namespace.
fn row(workload: &Workload) -> Vec<(&'static str, String)> {
    let (spec, status) = (&workload.object["spec"], &workload.object["status"]);
    let number = |value: &Value| value.as_i64().unwrap_or(0).to_string();
    let mut row = vec![
        ("NAMESPACE", workload.key.namespace().to_owned()),
        ("NAME", format!("{}/{}", workload.kind.name(), workload.key.name())),
        ("STATUS", format!("{:?}", workload.standing)),
    ];
    let ready = ("READY", format!("{}/{}", number(&status["readyReplicas"]), number(&spec["replicas"])));
    row.extend(match workload.kind {
        Kind::Job => [
            ("COMPLETIONS", format!("{}/{}", number(&status["succeeded"]), spec["completions"].as_i64().unwrap_or(1))),
            ("FAILED", number(&status["failed"])),
        ],
        Kind::Statefulset => [ready, ("UP-TO-DATE", number(&status["updatedReplicas"]))],
        Kind::Replicaset => [ready, ("CURRENT", number(&status["replicas"]))],
    });
    row
}

pub fn json(run: &Run, warnings: &[String]) -> String {
    let named = |Named { kind, key }: &Named| json!({"kind": kind, "namespace": key.namespace(), "name": key.name()});
    let entry = |entry: &Entry| {
        json!({
            "seconds": entry.time.as_millis() as f64 / 1000.0, "type": entry.what, "message": entry.message,
            "workload": entry.workload.as_ref().map(named), "object": entry.object.as_ref().map(named),
        })
    };
    let workload = |workload: &Workload| {
        json!({
            "kind": workload.kind.resource().kind(), "namespace": workload.key.namespace(), "name": workload.key.name(),
            "result": format!("{:?}", workload.standing), "reason": (!workload.standing.is_good()).then_some(&workload.reason),
            "status": workload.object["status"],
        })
    };
    // One entry a line: a tree of half a million entries would take far more memory than their text.
    let timeline: Vec<_> = run.entries.iter().map(|one| entry(one).to_string()).collect();
    let (workloads, warnings): (Value, _) = (run.workloads.iter().map(workload).collect(), json!(warnings));
    let (seconds, timeline) = (run.elapsed.as_secs(), timeline.join(",\n"));
    format!(
        "{{\"seconds\":{seconds},\"warnings\":{warnings},\"workloads\":{workloads},\"timeline\":[\n{timeline}\n]}}\n"
    )
}
