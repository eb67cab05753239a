//! Runs `rouge profile`, and reads its report and its trace.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::{Output, Rouge, Run};

/// All that came of one profile.
pub struct Profile {
    pub output: Output,
    /// The JSON report.
    pub report: Value,
    /// The trace.
    pub events: Vec<Value>,
}

impl Profile {
    /// `complete` adds the program. Panics if two slices of one of the trace's threads overlap.
    pub fn of(rouge: &Rouge, complete: impl FnOnce(&mut Command) -> &mut Command) -> Profile {
        let paths = ["report.json", "trace.json"].map(|name| rouge.home().join(name));
        let mut command = rouge.cli(["profile", "--json", "-o"]);
        let output = complete(command.arg(&paths[0]).arg("--trace").arg(&paths[1])).finishes();
        let [report, trace] = paths.map(|path| {
            let parsed = serde_json::from_slice::<Value>(&fs::read(path).expect("a profile"));
            parsed.unwrap_or_else(|error| panic!("{error}: {output:?}"))
        });
        let events = trace["traceEvents"].as_array().expect("a list of events").clone();
        let mut ends = HashMap::new();
        for slice in events.iter().filter(|event| event["ph"] == "X") {
            let nanoseconds = |field| (slice[field].as_f64().expect("a time") * 1e3).round() as u64;
            let [start, time] = ["ts", "dur"].map(nanoseconds);
            let previous = ends.insert(slice["tid"].as_u64(), start + time);
            assert!(previous <= Some(start), "{slice} overlaps another");
        }
        Profile { output, report, events }
    }

    /// The report's kernel or transfer of this name.
    #[track_caller]
    pub fn entry(&self, name: &str) -> &Value {
        let lists = ["kernels", "transfers"].map(|list| self.report[list].as_array());
        let found = lists.into_iter().flatten().flatten().find(|entry| entry["name"] == name);
        found.unwrap_or_else(|| panic!("no `{name}` in {:#}", self.report))
    }

    /// The trace's events of this name.
    pub fn slices(&self, name: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["name"] == name).collect()
    }

    /// The names of the slices on the first thread of this name.
    pub fn track(&self, name: &str) -> Vec<&str> {
        let label = self.slices("thread_name").into_iter().find(|it| it["args"]["name"] == name);
        let is_on = |it: &&Value| it["ph"] == "X" && Some(&it["tid"]) == label.map(|it| &it["tid"]);
        self.events.iter().filter(is_on).filter_map(|slice| slice["name"].as_str()).collect()
    }
}
