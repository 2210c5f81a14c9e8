//! `ravelin status`. It only reads files under `/proc`, so no process is stopped or signalled.

pub mod memory;
mod process;
pub mod published;

use std::fs;
use std::io::{self, Write};

use jzon::{JsonValue, object};
use process::{Process, Verdict};
use published::{Published, value_of};

use crate::arguments::Processes;
use crate::failure::Failure;

/// Shown with `--all`, which would otherwise give each process a page.
const MAIN_OPTIONS: [&str; 4] = ["profile", "abort", "log", "background"];

pub fn status(wanted: &Processes) -> Result<i32, Failure> {
    let pids = if wanted.all { every_other_process()? } else { wanted.pids.clone() };
    let mut processes = Vec::new();
    for pid in pids {
        match Process::examine(pid) {
            Some(process) => processes.push(process),
            None if wanted.all => {}
            None => processes.push(Process {
                pid,
                program: String::new(),
                verdict: Verdict::Unknown,
                reason: "no program runs under this number".into(),
                heap: None,
                resident_bytes: None,
            }),
        }
    }
    let mut out = io::stdout().lock();
    if wanted.json {
        writeln!(out, "{}", JsonValue::Array(processes.iter().map(as_json).collect()).pretty(2))?;
    } else {
        processes.iter().try_for_each(|process| write_text(&mut out, process, wanted.all))?;
    }
    Ok(processes.iter().any(|process| process.verdict.is_served() != Some(true)).into())
}

fn every_other_process() -> io::Result<Vec<u32>> {
    let names = fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let mut pids: Vec<u32> = names.filter_map(|name| name.parse().ok()).collect();
    pids.retain(|&pid| pid != std::process::id());
    pids.sort_unstable();
    Ok(pids)
}

/// Names and sentences.
fn fallbacks(heap: &Published) -> Vec<(String, String)> {
    let mut fallbacks = heap.fallbacks.clone();
    for (name, counter, meaning) in [
        ("guards", "guards_skipped", "protections were skipped"),
        ("addresses", "given_up_bytes", "bytes were given up early, at a limit on address space"),
        ("sweeps", "inexact_sweeps", "were inexact, and may have missed a pointer"),
    ] {
        if let count @ 1.. = heap.counter(counter) {
            fallbacks.push((name.into(), format!("{count} {meaning}")));
        }
    }
    fallbacks
}

fn as_json(process: &Process) -> JsonValue {
    let Process { pid, program, verdict, reason, heap, resident_bytes } = process;
    let mut json = object! {
        pid: *pid,
        program: program.as_str(),
        verdict: verdict.words().to_lowercase().replace(' ', "-"),
        protected: verdict.is_served(),
        reason: reason.as_str(),
    };
    let map = |pairs: Vec<(String, String)>| JsonValue::Object(pairs.into_iter().collect());
    if let Some(heap) = heap {
        json["version"] = value_of(&heap.facts, "version").cloned().into();
        json["library"] = heap.file.as_str().into();
        json["reports"] = heap.counter("reports").into();
        json["memory"] = object! {
            held_bytes: heap.counter("held_bytes"),
            peak_bytes: heap.counter("peak_bytes"),
            idle_bytes: heap.counter("idle_bytes"),
            process_resident_bytes: *resident_bytes,
        };
        json["fallbacks"] = map(fallbacks(heap));
        json["options"] = map(heap.options.clone());
    }
    json
}

fn write_text(out: &mut impl Write, process: &Process, is_brief: bool) -> io::Result<()> {
    let Process { pid, program, verdict, reason, heap, resident_bytes } = process;
    writeln!(out, "{}: {}: {reason}", format!("{pid} {program}").trim_end(), verdict.words())?;
    let Some(heap) = heap.as_ref().filter(|_| verdict.is_served() == Some(true)) else { return Ok(()) };
    let mib = |bytes: u64| format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20));
    let [held, peak, idle] = ["held_bytes", "peak_bytes", "idle_bytes"].map(|name| mib(heap.counter(name)));
    let resident = mib(resident_bytes.unwrap_or(0));
    writeln!(out, "  version    {}", value_of(&heap.facts, "version").map_or("", String::as_str))?;
    writeln!(out, "  reports    {}", heap.counter("reports"))?;
    writeln!(out, "  memory     {held} held, {peak} at most, {idle} idle; the whole process has {resident}")?;
    let fallbacks: Vec<_> = fallbacks(heap).iter().map(|(name, text)| format!("{name}: {text}")).collect();
    writeln!(
        out,
        "  fallbacks  {}",
        if fallbacks.is_empty() { "none".into() } else { fallbacks.join("; ") }
    )?;
    let shown = heap.options.iter().filter(|(name, _)| !is_brief || MAIN_OPTIONS.contains(&name.as_str()));
    let options: Vec<_> = shown.map(|(name, value)| format!("{name}={value}")).collect();
    let lines: Vec<_> = options.chunks(5).map(|line| line.join(" ")).collect();
    writeln!(out, "  options    {}", lines.join("\n             "))
}
