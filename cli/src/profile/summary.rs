//! Adds up what all of a command's processes recorded. Kernels of one name count as one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use rouge_device::profile::records::Record;
use rouge_device::profile::{Activity, Code, Executor, Note};
use rouge_ptx::display::declaration;
use rouge_ptx::{Place, SourceLine};
use rouge_translator::Obstacle;
use serde::{Serialize, Serializer};

use super::counters::Gpu;
use crate::source;

/// A whole profile. Its fields are those of the JSON report.
#[derive(Serialize)]
pub struct Summary {
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub elapsed: Duration,
    /// Those that took longest come first.
    pub kernels: Vec<Kernel>,
    pub transfers: Vec<Transfer>,
    pub compilation: Compilation,
}

/// A kernel, or on a GPU all the graphs.
#[derive(Serialize)]
pub struct Kernel {
    pub name: String,
    pub symbol: Option<String>,
    #[serde(flatten)]
    pub runs: Runs,
    pub tiers: Vec<&'static str>,
    pub compilation: Compilation,
    /// Those in the deepest loops come first.
    pub remarks: Vec<Remark>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<Gpu>,
}

/// The copies in one direction, or the fills.
#[derive(Serialize)]
pub struct Transfer {
    pub name: String,
    #[serde(flatten)]
    pub runs: Runs,
    pub bytes: u64,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Runs {
    pub count: u64,
    /// Of those, the ones that have no time, since their process ended first.
    pub unfinished: u64,
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub time: Duration,
    #[serde(rename = "longest_seconds", serialize_with = "seconds")]
    pub longest: Duration,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Compilation {
    pub compiled: u64,
    pub cached: u64,
    /// The time spent compiling.
    #[serde(rename = "seconds", serialize_with = "seconds")]
    pub time: Duration,
}

/// An obstacle, at all the instructions that one line of source became.
#[derive(Serialize)]
pub struct Remark {
    pub kind: &'static str,
    pub message: String,
    pub loop_depth: u32,
    pub source: Option<SourceLine>,
    /// The first of those instructions.
    pub ptx_line: u32,
    pub ptx: String,
}

fn seconds<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_secs_f64())
}

/// What an activity is called.
pub fn name(activity: &Activity<String>) -> String {
    let side = |&is_device| if is_device { "device" } else { "host" };
    match activity {
        Activity::Kernel(symbol) => declaration(symbol),
        Activity::Graph => "(graphs)".into(),
        Activity::Copy { from_device, to_device } => {
            format!("copy from {} to {}", side(from_device), side(to_device))
        }
        Activity::Fill => "fill".into(),
    }
}

/// What `ROUGE_TIER` calls it.
pub fn tier(executor: Executor) -> &'static str {
    match executor {
        Executor::Interpreter => "interp",
        Executor::Cranelift => "cranelift",
        Executor::Llvm => "llvm",
        Executor::Gpu => "gpu",
    }
}

/// Accumulates notes and records into a [`Summary`].
#[derive(Default)]
pub struct SummaryBuilder {
    entries: Vec<Entry>,
    by_activity: BTreeMap<Activity<String>, usize>,
    by_number: HashMap<u64, usize>,
    /// The files of counts that have been read. Each holds those of all processes.
    files: BTreeSet<String>,
    compilation: Compilation,
}

#[derive(Default)]
struct Entry {
    runs: Runs,
    bytes: u64,
    executors: BTreeSet<Executor>,
    compilation: Compilation,
    /// By the obstacle and its line: of source if there is one, and else of PTX.
    remarks: BTreeMap<(Obstacle, Result<SourceLine, u32>), Remark>,
    gpu: Option<Gpu>,
}

impl SummaryBuilder {
    /// The `folder` has the files that notes name.
    pub fn note(&mut self, note: Note, folder: &Path) -> io::Result<()> {
        match note {
            Note::Activity(number, activity) => {
                let index = self.index(activity);
                self.by_number.insert(number, index);
            }
            // A GPU's driver compiles whole modules.
            Note::Code(code) if code.executor == Executor::Gpu => self.compilation.add(&code),
            Note::Code(code) => {
                self.compilation.add(&code);
                let index = self.index(Activity::Kernel(code.name.clone()));
                let entry = &mut self.entries[index];
                entry.compilation.add(&code);
                code.remarks.into_iter().for_each(|(remark, place)| entry.remark(remark, place));
            }
            Note::Counters { kernel, file, sites } => {
                if self.files.insert(file.clone()) {
                    self.gpu(kernel).add(sites, &fs::read(folder.join(file))?);
                }
            }
            Note::Occupancy(kernel, launch) => self.gpu(kernel).add_launch(launch),
            Note::Program(_) | Note::DefaultStream(_) => {}
        }
        Ok(())
    }

    fn gpu(&mut self, kernel: String) -> &mut Gpu {
        let index = self.index(Activity::Kernel(kernel));
        self.entries[index].gpu.get_or_insert_default()
    }

    pub fn add(&mut self, record: &Record) {
        let Some(&index) = self.by_number.get(&record.activity) else { return };
        let Entry { runs, bytes, executors, .. } = &mut self.entries[index];
        runs.count += record.begun;
        runs.unfinished += record.begun.saturating_sub(record.ended);
        runs.time += record.time;
        runs.longest = runs.longest.max(record.longest);
        *bytes += record.size.bytes;
        executors.extend(&record.executors);
    }

    fn index(&mut self, activity: Activity<String>) -> usize {
        *self.by_activity.entry(activity).or_insert_with(|| {
            self.entries.push(Entry::default());
            self.entries.len() - 1
        })
    }

    pub fn finish(mut self, elapsed: Duration) -> Summary {
        let (mut kernels, mut transfers) = (Vec::new(), Vec::new());
        for (activity, index) in self.by_activity {
            let (name, entry) = (name(&activity), std::mem::take(&mut self.entries[index]));
            match activity {
                Activity::Kernel(symbol) => kernels.push(entry.into_kernel(name, Some(symbol))),
                Activity::Graph => kernels.push(entry.into_kernel(name, None)),
                _ => transfers.push(Transfer { name, runs: entry.runs, bytes: entry.bytes }),
            }
        }
        kernels.sort_by_key(|kernel| Reverse(kernel.runs.time));
        transfers.sort_by_key(|transfer| Reverse(transfer.runs.time));
        Summary { elapsed, kernels, transfers, compilation: self.compilation }
    }
}

impl Entry {
    fn remark(
        &mut self,
        rouge_translator::Remark { depth, obstacle, .. }: rouge_translator::Remark,
        place: Place,
    ) {
        let source = source::own_line(&place).cloned();
        let (kind, message) = (obstacle.name(), obstacle.to_string());
        let key = (obstacle, source.clone().ok_or(place.ptx_line));
        let Place { ptx_line, ptx, .. } = place;
        let new = Remark { kind, message, loop_depth: depth, source, ptx_line, ptx };
        let remark = self.remarks.entry(key).or_insert(new);
        remark.loop_depth = remark.loop_depth.max(depth);
    }

    fn into_kernel(self, name: String, symbol: Option<String>) -> Kernel {
        let Entry { runs, executors, compilation, remarks, gpu, .. } = self;
        let mut remarks: Vec<_> = remarks.into_values().collect();
        remarks.sort_by_key(|remark| Reverse(remark.loop_depth));
        let tiers = executors.into_iter().map(tier).collect();
        Kernel { name, symbol, runs, tiers, compilation, remarks, gpu: gpu.map(Gpu::finish) }
    }
}

impl Compilation {
    fn add(&mut self, code: &Code) {
        if code.is_cached {
            self.cached += 1;
        } else {
            self.compiled += 1;
            self.time += code.time;
        }
    }
}
