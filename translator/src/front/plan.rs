//! What must be known of a whole kernel before any of it is lowered: which functions it can reach,
//! how each is called, and where its shared variables lie.

use std::collections::BTreeSet;

use rouge_ptx::{Base, Body, Error, Function, FunctionId, Instruction, Module, Operand};
use rouge_ptx::{Space, Symbol, Variable};
use rustc_hash::FxHashMap;

use super::call::{Call, Callee, Shape};
use super::graph::{Node, choose_subroutines};
use super::{Facts, Program, TooLarge, barrier};
use crate::abi::SHARED_WINDOW;

/// The shared address of a word for the front end's own use, past all that a launch can ask for.
pub(crate) const SCRATCH_WORD: u32 = SHARED_WINDOW - 64;
/// The size of each area of shared memory that a driver keeps for CUDA's headers.
pub(crate) const RESERVED_SIZE: u32 = 512;
/// Their addresses. Cooperative groups wider than a warp meet in the second.
pub(crate) const RESERVED_AREAS: [u32; 2] =
    [SCRATCH_WORD - 2 * RESERVED_SIZE, SCRATCH_WORD - RESERVED_SIZE];
/// The least alignment of dynamic shared memory.
const DYNAMIC_ALIGN: u64 = 16;

/// A shared variable: one of the module's, or one of a function's own.
type SharedKey = (Option<FunctionId>, u32);

#[derive(Default)]
pub(super) struct Plan {
    pub facts: Facts,
    /// The barriers that may be used with a thread count, as a set of bits.
    pub counted_barriers: u32,
    pub has_fence: bool,
    kernel_name: String,
    /// The functions that can be reached, in the order of `nodes`.
    functions: Vec<FunctionId>,
    node_of: FxHashMap<FunctionId, usize>,
    nodes: Vec<Node>,
    shared: std::collections::BTreeMap<SharedKey, u32>,
}

impl Plan {
    pub fn new(program: &Program, kernel: FunctionId) -> Result<Plan, Error> {
        let module = program.module();
        let mut plan = Plan { kernel_name: module[kernel].name.clone(), ..Plan::default() };
        plan.reach(kernel);
        for node in 0.. {
            let Some(&function) = plan.functions.get(node) else { break };
            plan.survey(program, function, node)?;
        }
        choose_subroutines(&mut plan.nodes);
        let too_large =
            |error: TooLarge| module[kernel].error_at(module[kernel].position, error.to_string());
        plan.place_shared(module).map_err(too_large)?;
        Ok(plan)
    }

    /// How a function that can be reached is called.
    pub fn node(&self, function: FunctionId) -> &Node {
        &self.nodes[self.node_of[&function]]
    }

    /// Whether any call may go to `function` through a pointer.
    pub fn is_called_indirectly(&self, function: FunctionId) -> bool {
        self.nodes.iter().any(|node| node.may_call.contains(&self.node_of[&function]))
    }

    /// The address of a shared variable that `function` names.
    pub fn shared_offset(&self, function: FunctionId, symbol: Symbol) -> u32 {
        let offset = shared_key(function, symbol).and_then(|key| self.shared.get(&key));
        offset.copied().unwrap_or(self.facts.shared_size)
    }

    /// The error for an instruction that cannot be translated.
    pub fn refusal(&self, function: &Function, instruction: &Instruction, reason: &str) -> Error {
        let (kernel, mnemonic) = (&self.kernel_name, &instruction.mnemonic);
        let message = format!("kernel `{kernel}` cannot run `{mnemonic}`: {reason}");
        function.error_at(instruction.position, message)
    }

    fn reach(&mut self, function: FunctionId) -> usize {
        *self.node_of.entry(function).or_insert_with(|| {
            self.functions.push(function);
            self.nodes.push(Node::default());
            self.nodes.len() - 1
        })
    }

    fn survey(&mut self, program: &Program, id: FunctionId, node: usize) -> Result<(), Error> {
        let module = program.module();
        let body = module[id].body()?;
        let locals = body.locals.iter().filter(|local| local.space == Space::Local);
        let local_size = locals.fold(0u64, |sum, local| sum.saturating_add(local.size));
        self.facts.local_size = self.facts.local_size.saturating_add(local_size as u32);
        for instruction in body.instructions() {
            self.nodes[node].size += 1;
            match instruction.opcode() {
                "bar" | "barrier" => self.counted_barriers |= barrier::counted_ids(instruction),
                "membar" | "fence" => self.has_fence = true,
                "call" => {
                    let call = Call::parse(instruction, module, body)
                        .map_err(|reason| self.refusal(&module[id], instruction, &reason))?;
                    self.add_call(program, node, &call.callee);
                }
                _ => {}
            }
            for_each_symbol(&instruction.operands, &mut |symbol| {
                let key = shared_key(id, symbol);
                if let Some(key) = key.filter(|&key| declared(module, key).space == Space::Shared) {
                    self.shared.insert(key, 0);
                }
            });
        }
        Ok(())
    }

    fn add_call(&mut self, program: &Program, caller: usize, callee: &Callee) {
        match callee {
            Callee::Defined(function) => {
                let node = self.reach(*function);
                self.nodes[caller].calls.push(node);
            }
            Callee::Pointer(_, shape) => {
                for function in targets(program, shape) {
                    let node = self.reach(function);
                    self.nodes[caller].may_call.push(node);
                }
            }
            Callee::External(_) => {}
        }
    }

    /// Lays the variables out in the order of their declarations, and the dynamic part after them.
    fn place_shared(&mut self, module: &Module) -> Result<(), TooLarge> {
        let what = || format!("the shared memory of `{}`", self.kernel_name);
        let (mut end, mut dynamic_align) = (0u64, 1);
        self.shared.retain(|&key, offset| {
            let variable = declared(module, key);
            if variable.is_dynamic_shared() {
                dynamic_align = variable.align.max(dynamic_align).max(DYNAMIC_ALIGN);
                return false;
            }
            let start = end.checked_next_multiple_of(variable.align).unwrap_or(u64::MAX);
            (*offset, end) = (start as u32, start.saturating_add(variable.size));
            true
        });
        let size = end.checked_next_multiple_of(dynamic_align).unwrap_or(u64::MAX);
        TooLarge::check(what(), size, RESERVED_AREAS[0])?;
        self.facts.shared_size = size as u32;
        Ok(())
    }
}

fn shared_key(function: FunctionId, symbol: Symbol) -> Option<SharedKey> {
    match symbol {
        Symbol::Variable(id) => Some((None, id.0)),
        Symbol::Local(id) => Some((Some(function), id.0)),
        _ => None,
    }
}

fn declared(module: &Module, (owner, index): SharedKey) -> &Variable {
    let body = owner.and_then(|function| module[function].body().ok());
    &body.map_or(&module.variables, |body| &body.locals)[index as usize]
}

/// The functions that a call of this shape may reach through a pointer.
pub(super) fn targets(program: &Program, shape: &Shape) -> Vec<FunctionId> {
    let fits = |id: &FunctionId| Shape::of(&program.module()[*id]) == *shape;
    program.address_taken().iter().copied().filter(fits).collect()
}

/// The device functions whose address is taken anywhere in a module.
pub(super) fn address_taken(module: &Module) -> Vec<FunctionId> {
    let mut taken = BTreeSet::new();
    let mut note = |symbol| match symbol {
        Symbol::Function(id) if module[id].is_defined() && !module[id].is_kernel => {
            taken.insert(id);
        }
        _ => {}
    };
    let initializers = module.variables.iter().filter_map(|variable| variable.initializer.as_ref());
    initializers.flat_map(|value| &value.relocations).for_each(|to| note(to.symbol));
    // A function that does not parse never runs, so it leaves no pointer.
    let defined = module.functions.iter().filter(|function| function.is_defined());
    let instructions =
        defined.filter_map(|function| function.body().ok()).flat_map(Body::instructions);
    for instruction in instructions.filter(|instruction| instruction.opcode() != "call") {
        for_each_symbol(&instruction.operands, &mut note);
    }
    taken.into_iter().collect()
}

fn for_each_symbol(operands: &[Operand], visit: &mut impl FnMut(Symbol)) {
    for operand in operands {
        match operand {
            Operand::Symbol(symbol, _) => visit(*symbol),
            Operand::Address(rouge_ptx::Address { base: Base::Symbol(symbol), .. }) => {
                visit(*symbol)
            }
            Operand::Vector(inner) | Operand::List(inner) => for_each_symbol(inner, visit),
            _ => {}
        }
    }
}
