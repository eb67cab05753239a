//! Writes a timeline in Chrome's trace format, an event at a time.
//!
//! Each stream of a process is a thread of the trace, and so are its compilations. Slices of one
//! thread may not overlap, so what runs side by side, as a graph's branches do, gets further ones.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::ops::Range;
use std::time::Duration;

use rouge_device::profile::records::Record;
use rouge_device::profile::{Activity, Code, Note};
use rouge_ptx::display::declaration;
use serde::Serialize;

use super::summary::{name, tier};
use crate::text::abbreviated;

pub struct Trace<W> {
    out: W,
    events: u64,
    /// When the command ran.
    span: Range<Duration>,
    /// By the activity's number, with its name.
    activities: HashMap<u64, (Kind, String)>,
    processes: HashMap<u32, Process>,
    threads: u32,
}

/// An activity without its name.
#[derive(Clone, Copy)]
enum Kind {
    Kernel,
    Graph,
    Transfer(&'static str),
}

#[derive(Default)]
struct Process {
    default_streams: HashSet<u64>,
    /// By the stream's number. Compilations have none.
    tracks: HashMap<Option<u64>, Track>,
    /// How many tracks there are of other streams, and of default ones.
    counts: [u32; 2],
}

struct Track {
    name: String,
    /// Each thread's id, and when its last slice ends.
    threads: Vec<(u32, Duration)>,
}

#[derive(Default, Serialize)]
struct Event<'a> {
    ph: &'a str,
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    cat: &'a str,
    pid: u32,
    tid: u32,
    /// In microseconds.
    ts: f64,
    dur: f64,
    args: Args<'a>,
}

#[derive(Default, Serialize)]
struct Args<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    grid: Option<[u32; 3]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    block: Option<[u32; 3]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tier: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unfinished: bool,
}

const OPENING: &str = r#"{"displayTimeUnit":"ns","traceEvents":["#;

impl<W: Write> Trace<W> {
    pub fn new(out: W, span: Range<Duration>) -> Trace<W> {
        let (activities, processes) = Default::default();
        Trace { out, events: 0, span, activities, processes, threads: 0 }
    }

    pub fn note(&mut self, process: u32, note: &Note) -> io::Result<()> {
        match note {
            Note::Program(name) => self.label("process_name", process, 0, name)?,
            Note::Activity(number, activity) => {
                let kind = match activity {
                    Activity::Kernel(_) => Kind::Kernel,
                    Activity::Graph => Kind::Graph,
                    Activity::Copy { .. } => Kind::Transfer("copy"),
                    Activity::Fill => Kind::Transfer("fill"),
                };
                self.activities.insert(*number, (kind, abbreviated(&name(activity))));
            }
            Note::Counters { .. } | Note::Occupancy(..) => {}
            Note::DefaultStream(stream) => {
                self.processes.entry(process).or_default().default_streams.insert(*stream);
            }
            &Note::Code(Code { ref name, executor, is_cached, start, time, .. }) => {
                let (cat, verb) =
                    if is_cached { ("cache", "fetch") } else { ("compile", "compile") };
                let name = format!("{verb} {}", abbreviated(&declaration(name)));
                let args = Args { tier: Some(tier(executor).into()), ..Args::default() };
                let event = Event { name: &name, cat, pid: process, args, ..Event::default() };
                self.slice(event, None, start..start + time)?;
            }
        }
        Ok(())
    }

    /// A run that never ended reaches to the end of the trace.
    pub fn add(&mut self, record: &Record) -> io::Result<()> {
        let Some((kind, name)) = self.activities.get(&record.activity).cloned() else {
            return Ok(());
        };
        let mut args = Args { unfinished: record.ended == 0, ..Args::default() };
        let cat = match kind {
            Kind::Kernel => {
                let tiers: Vec<_> = record.executors.iter().copied().map(tier).collect();
                (args.grid, args.block) = (Some(record.size.grid), Some(record.size.block));
                args.tier = Some(tiers.join("+"));
                "kernel"
            }
            Kind::Graph => "graph",
            Kind::Transfer(category) => {
                args.bytes = Some(record.size.bytes);
                category
            }
        };
        let end = if args.unfinished { self.span.end } else { record.start + record.time };
        let event = Event { name: &name, cat, pid: record.process, args, ..Event::default() };
        self.slice(event, Some(record.stream), record.start..end)
    }

    pub fn finish(mut self) -> io::Result<()> {
        writeln!(self.out, "{}\n]}}", if self.events == 0 { OPENING } else { "" })?;
        self.out.flush()
    }

    fn slice(
        &mut self,
        event: Event,
        stream: Option<u64>,
        when: Range<Duration>,
    ) -> io::Result<()> {
        let microseconds = |time: Duration| time.as_nanos() as f64 / 1e3;
        let ts = microseconds(when.start.saturating_sub(self.span.start));
        let dur = microseconds(when.end.saturating_sub(when.start));
        let tid = self.thread(event.pid, stream, when)?;
        self.write(&Event { ph: "X", tid, ts, dur, ..event })
    }

    /// Takes a thread of a track that is free at this time.
    fn thread(&mut self, pid: u32, stream: Option<u64>, when: Range<Duration>) -> io::Result<u32> {
        let track = self.processes.entry(pid).or_default().track(stream);
        if let Some((id, end)) = track.threads.iter_mut().find(|(_, end)| *end <= when.start) {
            *end = when.end;
            return Ok(*id);
        }
        self.threads += 1;
        track.threads.push((self.threads, when.end));
        let name = match track.threads.len() {
            1 => track.name.clone(),
            n => format!("{} ({n})", track.name),
        };
        self.label("thread_name", pid, self.threads, &name)?;
        Ok(self.threads)
    }

    fn label(&mut self, what: &str, pid: u32, tid: u32, name: &str) -> io::Result<()> {
        let args = Args { name: Some(name), ..Args::default() };
        self.write(&Event { ph: "M", name: what, pid, tid, args, ..Event::default() })
    }

    fn write(&mut self, event: &Event) -> io::Result<()> {
        writeln!(self.out, "{}", if self.events == 0 { OPENING } else { "," })?;
        self.events += 1;
        Ok(serde_json::to_writer(&mut self.out, event)?)
    }
}

impl Process {
    /// Streams are numbered in the order of their first work.
    fn track(&mut self, stream: Option<u64>) -> &mut Track {
        self.tracks.entry(stream).or_insert_with(|| {
            let name = stream.map_or("compiler".into(), |stream| {
                let is_default = self.default_streams.contains(&stream);
                let count = &mut self.counts[usize::from(is_default)];
                *count += 1;
                match (is_default, *count) {
                    (true, 1) => "default stream".into(),
                    (true, n) => format!("default stream {n}"),
                    (false, n) => format!("stream {n}"),
                }
            });
            Track { name, threads: Vec::new() }
        })
    }
}
