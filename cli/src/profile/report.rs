//! A profile's summary, as text for a terminal.

use std::io::{self, Write};
use std::time::Duration;

use indicatif::HumanBytes;
use rouge_device::profile::Occupancy;
use rouge_ptx::SourceLine;

use super::counters::{Gpu, Line};
use super::summary::{Compilation, Kernel, Remark, Runs, Summary, Transfer};
use crate::source;
use crate::text::{abbreviated, printable, truncated};
use crate::units::{count, time};

/// How many kernels' remarks are shown, and how many of each, unless all are wanted.
const KERNELS: usize = 5;
const REMARKS: usize = 5;

pub fn write(summary: &Summary, in_full: bool, out: &mut impl Write) -> io::Result<()> {
    let Summary { elapsed, kernels, transfers, compilation } = summary;
    let name =
        |it: &Kernel| printable(if in_full { it.name.clone() } else { abbreviated(&it.name) });
    let total: Duration = kernels.iter().map(|kernel| kernel.runs.time).sum();
    let launches = count(kernels.iter().map(|it| it.runs.count).sum(), "launch", "launches");
    let work = if kernels.is_empty() {
        "no kernel was launched".into()
    } else {
        format!("{launches} took {}", time(total))
    };
    writeln!(out, "rouge profile: {work} in a run of {}", time(*elapsed))?;
    if let Compilation { compiled: 1.., .. } | Compilation { cached: 1.., .. } = compilation {
        let compiled = count(compilation.compiled, "compilation", "compilations");
        let cached = count(compilation.cached, "hit", "hits");
        writeln!(out, "{compiled} took {}, with {cached} in the cache", time(compilation.time))?;
    }

    if kernels.iter().any(|it| it.gpu.is_some()) {
        return counters(kernels, name, if in_full { usize::MAX } else { REMARKS }, out);
    }

    let heads = ["Time", "Share", "Launches", "Mean", "Longest", "Tier", "Compile", "Kernel"];
    table(heads, kernels.iter().map(|kernel| kernel_row(kernel, total, name(kernel))), out)?;
    table(["Time", "Count", "Size", "Rate", "Transfer"], transfers.iter().map(transfer_row), out)?;

    let remarked = || kernels.iter().filter(|it| it.runs.count > 0 && !it.remarks.is_empty());
    let [most_kernels, most] = if in_full { [usize::MAX; 2] } else { [KERNELS, REMARKS] };
    let mut unshown: usize = remarked().map(|kernel| kernel.remarks.len()).sum();
    for kernel in remarked().take(most_kernels) {
        writeln!(out, "\n{}", name(kernel))?;
        kernel.remarks.iter().take(most).try_for_each(|it| remark(it, out))?;
        unshown -= kernel.remarks.len().min(most);
    }
    if unshown > 0 {
        writeln!(out, "\n--all shows {}", count(unshown as u64, "more remark", "more remarks"))?;
    }
    Ok(())
}

/// With probes in the kernels, their times and remarks would mislead.
fn counters(
    kernels: &[Kernel],
    name: impl Fn(&Kernel) -> String,
    most: usize,
    out: &mut impl Write,
) -> io::Result<()> {
    let counted = || kernels.iter().filter_map(|it| Some((name(it), it.gpu.as_ref()?)));
    let heads = [
        "Loads",
        "Sectors",
        "Stores",
        "Sectors",
        "Conflicts",
        "Atomics",
        "Divergent",
        "Lanes",
        "Occupancy",
        "Kernel",
    ];
    let row = |(name, Gpu { total, occupancy, .. }): (String, &Gpu)| {
        [
            total.global_load_requests.to_string(),
            total.global_load_sectors.to_string(),
            total.global_store_requests.to_string(),
            total.global_store_sectors.to_string(),
            total.conflicts().to_string(),
            (total.global_atomic_requests + total.shared_atomic_requests).to_string(),
            total.divergent_branches.to_string(),
            format!("{:.1}", total.active_lanes),
            format!("{:.0}%", 100.0 * occupancy),
            name,
        ]
    };
    table(heads, counted().map(row), out)?;
    for (name, gpu) in counted() {
        let lines = Vec::from_iter(gpu.lines.iter().filter(|it| !it.hints.is_empty()).take(most));
        let sparse = gpu.residency.filter(|it| 2 * it.warps < it.most_warps);
        if !lines.is_empty() || sparse.is_some() {
            writeln!(out, "\n{name}")?;
        }
        if let Some(Occupancy { warps, most_warps, threads, registers, shared_bytes, .. }) = sparse
        {
            writeln!(
                out,
                "  a multiprocessor holds {warps} of {most_warps} warps, with blocks of {threads} threads, \
                 {registers} registers each and {shared_bytes} bytes of shared memory"
            )?;
        }
        for Line { source, ptx_line, ptx, hints, .. } in lines {
            quote(source.as_ref(), (*ptx_line, ptx), hints, out)?;
        }
    }
    Ok(())
}

fn kernel_row(kernel: &Kernel, total: Duration, name: String) -> [String; 8] {
    let Runs { count, unfinished, time: sum, longest } = kernel.runs;
    let timed = |text: String| if count > unfinished { text } else { "-".into() };
    let compile = match kernel.compilation {
        Compilation { compiled: 0, cached: 0, .. } => "-".into(),
        Compilation { compiled: 0, .. } => "cached".into(),
        Compilation { cached: 0, time: taken, .. } => time(taken),
        Compilation { time: taken, .. } => format!("cached+{}", time(taken)),
    };
    [
        timed(time(sum)),
        timed(format!("{:.1}%", 100.0 * sum.div_duration_f64(total.max(Duration::from_nanos(1))))),
        count.to_string(),
        timed(time(sum.div_f64(count.saturating_sub(unfinished).max(1) as f64))),
        timed(time(longest)),
        if kernel.tiers.is_empty() { "-".into() } else { kernel.tiers.join("+") },
        compile,
        with_unfinished(name, kernel.runs),
    ]
}

fn transfer_row(&Transfer { ref name, runs, bytes }: &Transfer) -> [String; 5] {
    let rate = match runs.unfinished > 0 || runs.time.is_zero() {
        true => "-".into(),
        false => format!("{}/s", HumanBytes((bytes as f64 / runs.time.as_secs_f64()) as u64)),
    };
    let size = HumanBytes(bytes).to_string();
    [time(runs.time), runs.count.to_string(), size, rate, with_unfinished(name.clone(), runs)]
}

fn with_unfinished(name: String, runs: Runs) -> String {
    if runs.unfinished > 0 { format!("{name}  [{} unfinished]", runs.unfinished) } else { name }
}

/// Every column but the last is set to the right. With no rows, there is no table.
fn table<const N: usize>(
    heads: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    out: &mut impl Write,
) -> io::Result<()> {
    let rows: Vec<_> = [heads.map(str::to_owned)].into_iter().chain(rows).collect();
    if rows.len() == 1 {
        return Ok(());
    }
    let widest = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..N - 1).filter_map(widest).collect();
    writeln!(out)?;
    for row in &rows {
        row.iter().zip(&widths).try_for_each(|(cell, &width)| write!(out, "{cell:>width$}  "))?;
        writeln!(out, "{}", row[N - 1])?;
    }
    Ok(())
}

fn remark(remark: &Remark, out: &mut impl Write) -> io::Result<()> {
    let Remark { kind, message, loop_depth, source, ptx_line, ptx } = remark;
    let within = if *loop_depth > 0 && !kind.ends_with("loop") { " in a loop" } else { "" };
    quote(source.as_ref(), (*ptx_line, ptx), &[format!("{kind}{within}: {message}")], out)
}

/// Says some things of a line of source, or else of PTX, and then shows that.
fn quote(
    source: Option<&SourceLine>,
    (ptx_line, ptx): (u32, &str),
    messages: &[String],
    out: &mut impl Write,
) -> io::Result<()> {
    let (place, text) = match source {
        Some(line) => (source::label(line), source::text(line)),
        None => (format!("PTX line {ptx_line}"), Some(ptx.into())),
    };
    messages
        .iter()
        .try_for_each(|it| writeln!(out, "  {}", printable(format_args!("{place}: {it}"))))?;
    let text = text.filter(|text| !text.is_empty());
    text.map_or(Ok(()), |text| writeln!(out, "      {}", printable(truncated(&text))))
}
