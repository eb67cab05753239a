//! A kernel's variants: a *family* for each shape of block, with a general variant, and others that
//! take some arguments for granted.
//!
//! The compiler says which arguments are worth knowing. Those that turn out to keep changing, as a
//! loop's counter does, are given up one by one.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rouge_translator::Resources;
use rouge_translator::abi::{Argument, Wanted};

use super::variant::Variant;
use crate::Error;

/// How many specialised variants a family may have.
const MOST_SPECIALISED: usize = 16;
/// A number this far from zero is taken for a pointer.
const LEAST_POINTER: u64 = 1 << 32;

/// One kernel's compiled variants, and what its translation found.
#[derive(Default)]
pub(super) struct Variants {
    /// Locked while one is made, so that none is made twice. Those that translate addresses are
    /// second.
    pub made: Mutex<[Vec<Family>; 2]>,
    /// The error of its compilation, which is not tried again.
    pub failure: OnceLock<Error>,
    pub resources: OnceLock<Resources>,
}

type Known = Vec<(Argument, u64)>;

pub(super) struct Family {
    pub general: Arc<Variant>,
    worth_knowing: Vec<Wanted>,
    specialised: Vec<(Known, Arc<Variant>)>,
}

impl Family {
    pub fn new(general: Arc<Variant>, worth_knowing: Vec<Wanted>) -> Family {
        Family { general, worth_knowing, specialised: Vec::new() }
    }

    /// The variant for a launch's `arguments`. If there is room for a new one, it will `make` that.
    pub fn variant(
        &mut self,
        arguments: &[u8],
        make: impl FnOnce(&Arc<Variant>, Known) -> Arc<Variant>,
    ) -> Arc<Variant> {
        let holds = |&(argument, value): &(Argument, u64)| argument.value(arguments) == Some(value);
        if let Some((_, variant)) = self.specialised.iter().find(|it| it.0.iter().all(holds)) {
            return variant.clone();
        }
        if self.specialised.len() == MOST_SPECIALISED {
            self.make_room();
        }
        let values =
            self.worth_knowing.iter().filter_map(|it| Some((it.argument, it.value(arguments)?)));
        let known: Known =
            values.filter(|it| (it.1 as i64).unsigned_abs() < LEAST_POINTER).collect();
        if known.is_empty() || self.specialised.len() == MOST_SPECIALISED {
            return self.general.clone();
        }
        let variant = make(&self.general, known.clone());
        self.specialised.push((known, variant.clone()));
        variant
    }

    /// Gives up the argument that has had most values, and the variants that never turned hot.
    fn make_room(&mut self) {
        let values = |argument: Argument| {
            let all = self.specialised.iter().flat_map(|(known, _)| known);
            BTreeSet::from_iter(all.filter(|it| it.0 == argument)).len()
        };
        let most = self.worth_knowing.iter().map(|it| values(it.argument)).max();
        self.worth_knowing.retain(|it| Some(values(it.argument)) != most);
        self.specialised.retain(|(_, variant)| variant.is_hot());
    }
}
