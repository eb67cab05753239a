//! Findings as text.

use rouge_device::check::{Checks, Memory, Selection, Step};
use rouge_ptx::{Place, SourceLine};

use super::findings::{Entry, Findings};
use crate::source;
use crate::text::{abbreviated, printable, truncated};
use crate::units::count;

/// The most calls that a line is shown to be inlined at.
const CALLERS: usize = 3;

pub fn entry(Entry { kernel, severity, cuda_error, process, finding }: &Entry) -> String {
    let title = format!("rouge: {severity}[{}]: {}", finding.kind, finding.summary);
    let mut lines = Vec::from_iter(title.lines().map(String::from));
    lines.extend(kernel.iter().map(|kernel| format!("  in kernel {}", abbreviated(kernel))));
    // The command itself needs no naming.
    if process.parent != std::process::id() {
        lines.push(format!("  in process {}, {}", process.id, process.program));
    }
    lines.extend(process.test.iter().map(|test| format!("  in test {test}")));
    lines.extend(cuda_error.iter().map(|error| format!("  the error is {error}")));
    lines.extend(finding.steps.iter().flat_map(step));
    lines.extend(finding.memory.iter().map(|it| format!("  {}", memory(it))));
    lines.iter().map(|line| printable(line) + "\n").chain(["\n".into()]).collect()
}

fn step(Step { action, block, thread, place }: &Step<Place>) -> Vec<String> {
    let who = block.zip(*thread).map_or_else(String::new, |(block, thread)| {
        let [block, thread] = [block, thread].map(|[x, y, z]| format!("({x}, {y}, {z})"));
        format!("block {block}, thread {thread}: ")
    });
    let mut lines = vec![format!("  {who}{action}")];
    let Some(own) = source::own_line(place) else {
        let ptx = format!("    PTX line {}: {}", place.ptx_line, truncated(&place.ptx));
        lines.extend((place.ptx_line > 0).then_some(ptx));
        return lines;
    };
    let quote = |line: &SourceLine| match source::text(line) {
        Some(text) => format!("{}: {}", source::label(line), truncated(&text)),
        None => source::label(line),
    };
    let callers = place.sources.iter().skip_while(|&line| line != own).skip(1).take(CALLERS);
    lines.push(format!("    {}", quote(own)));
    lines.extend(callers.map(|line| format!("    called from {}", quote(line))));
    lines
}

fn memory(Memory { what, name, address, size, offset }: &Memory) -> String {
    let bytes = |n: u64| count(n, "byte", "bytes");
    let name = name.as_ref().map_or_else(String::new, |name| format!(" `{}`", abbreviated(name)));
    let address = address.map_or_else(String::new, |address| format!(" at {address:#x}"));
    let whole = format!("{what}{name} of {}{address}", bytes(*size));
    match *offset {
        None => whole,
        Some(offset @ ..0) => format!("{} before the {whole}", bytes(offset.unsigned_abs())),
        Some(offset) => match offset.unsigned_abs().checked_sub(*size) {
            Some(0) => format!("at offset {offset}, just past the end of the {whole}"),
            Some(past) => {
                format!("at offset {offset}, {} past the end of the {whole}", bytes(past))
            }
            None => format!("at offset {offset} in the {whole}"),
        },
    }
}

/// The last lines.
pub fn summary(findings: &Findings, selection: Selection) -> String {
    let running = |it: &String| format!("kernel {} was still running", abbreviated(it));
    let notes = findings.shortfalls.iter().cloned().chain(findings.running.iter().map(running));
    let notes = notes.map(|it| format!("rouge: note: {}\n", printable(it)));
    let mut tally = match findings.errors {
        0 => "no errors".into(),
        errors => count(errors, "error", "errors"),
    };
    match findings.kernels.len() as u64 {
        _ if selection.kernels == Checks::default() => {}
        0 if findings.errors > 0 => {}
        0 => tally += ", but no kernel ran",
        kernels => tally += &format!(" in {}", count(kernels, "kernel", "kernels")),
    }
    if findings.warnings > 0 {
        tally += &format!("; {}", count(findings.warnings, "warning", "warnings"));
    }
    if findings.suppressed > 0 {
        tally += &format!("; {} suppressed", findings.suppressed);
    }
    notes.chain([format!("rouge: {tally}\n")]).collect()
}
