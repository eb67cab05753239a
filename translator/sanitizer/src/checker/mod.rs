//! Answers the probes of one block at a time.

mod accesses;
mod call;
mod clock;
mod copies;
mod events;
mod invalid_access;
mod places;
mod polling;
mod races;
mod state;
mod strand;
mod sync;
mod tracing;
mod view;

pub(crate) use state::BlockChecker;
