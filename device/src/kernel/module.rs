//! A library in one context: memory for its variables, and a function for each kernel.

use std::sync::Arc;

use rouge_ptx::{Type, VariableId};
use rouge_translator::abi::CONST_WINDOW;
use rouge_translator::front::{Home, Program};

use crate::check::{self, Watch};
use crate::memory::{ALIGNMENT, Block, Kind, Listing};
use crate::{Address, Context, Function, Library, Result, Status};

pub struct Module {
    context: Arc<Context>,
    life: u64,
    library: Arc<Library>,
    variables: Arc<Variables>,
    functions: Vec<Arc<Function>>,
}

/// Where a variable of a module is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    pub address: Address,
    pub size: u64,
    pub managed: bool,
}

impl Module {
    pub(crate) fn new(context: &Arc<Context>, library: &Arc<Library>) -> Result<Arc<Module>> {
        let variables = Arc::new(Variables::new(context, library)?);
        let function = |kernel| Function::new(context, kernel, &variables);
        let functions = library.kernels().iter().map(function).collect();
        let (context, life) = (context.clone(), context.life());
        Ok(Arc::new(Module { context, life, library: library.clone(), variables, functions }))
    }

    /// Whether its context has been reset since it was made.
    pub fn is_stale(&self) -> bool {
        self.life != self.context.life()
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub fn library(&self) -> &Arc<Library> {
        &self.library
    }

    /// A function for each of the library's kernels, in the same order.
    pub fn functions(&self) -> &[Arc<Function>] {
        &self.functions
    }

    /// The kernel with this name.
    pub fn function(&self, name: &str) -> Result<&Arc<Function>> {
        Ok(&self.functions[self.library.kernel(name)?.index])
    }

    /// As [`Module::variable`], but it must be declared with this type.
    pub(crate) fn variable_of_type(&self, name: &str, ty: Type) -> Result<Variable> {
        let module = self.library.source.program.module();
        Status::SymbolNotFound
            .unless(module.variable(name).is_some_and(|id| module[id].ty == ty))?;
        self.variable(name)
    }

    /// The global or constant variable with this name.
    pub fn variable(&self, name: &str) -> Result<Variable> {
        let module = self.library.source.program.module();
        let id = module.variable(name).ok_or(Status::SymbolNotFound)?;
        let address = self.variables.symbols[id.index()];
        Status::SymbolNotFound.unless(address != 0)?;
        Ok(Variable { address, size: module[id].size, managed: module[id].managed })
    }
}

/// The memory of a module's variables. Launches keep it alive.
pub(super) struct Variables {
    /// The address of each variable, or zero if it has none outside a block.
    pub symbols: Vec<Address>,
    /// The address of the constant bank.
    pub constants: Address,
    _storage: [Arc<Storage>; 2],
}

/// Memory for some of a module's variables.
pub(super) struct Storage {
    /// Dropped before the block.
    _listings: Vec<(Listing, Watch)>,
    block: Block,
    places: Vec<(VariableId, Address)>,
}

impl Variables {
    fn new(context: &Arc<Context>, library: &Library) -> Result<Variables> {
        let program = &library.source.program;
        let mut shared = library.managed.lock();
        let is_first = shared.is_none();
        let managed = match shared.clone() {
            Some(managed) => managed,
            None => shared.insert(Storage::new(context, program, Kind::Managed)?).clone(),
        };
        let own = Storage::new(context, program, Kind::Device)?;

        let mut symbols = vec![0; program.module().variables.len()];
        for &(id, address) in own.places.iter().chain(&managed.places) {
            symbols[id.index()] = address;
        }
        for storage in [Some(&own), is_first.then_some(&managed)].into_iter().flatten() {
            for &(id, address) in &storage.places {
                storage.block.write(address, &program.initial_value(id, &symbols));
            }
        }
        let constants = own.block.start().next_multiple_of(largest_alignment(program));
        Ok(Variables { symbols, constants, _storage: [own, managed] })
    }
}

fn largest_alignment(program: &Program) -> u64 {
    program.module().variables.iter().map(|variable| variable.align).fold(ALIGNMENT, u64::max)
}

impl Storage {
    /// Zeroed memory for the variables of one kind. That of the device starts with the constant
    /// bank.
    fn new(context: &Arc<Context>, program: &Program, kind: Kind) -> Result<Arc<Storage>> {
        let variables = &program.module().variables;
        let mut end = if kind == Kind::Device { CONST_WINDOW.into() } else { 0u64 };
        let mut offsets = Vec::new();
        for (index, variable) in variables.iter().enumerate() {
            let id = VariableId::new(index);
            match program.home(id) {
                _ if variable.managed != (kind == Kind::Managed) => {}
                Home::Elsewhere => {}
                Home::Const(offset) => offsets.push((id, offset.into())),
                Home::Global => {
                    let offset = end.checked_next_multiple_of(variable.align.max(16));
                    let offset = offset.ok_or(Status::MemoryAllocation)?;
                    offsets.push((id, offset));
                    end = offset.saturating_add(variable.size.max(8));
                    end = end.saturating_add(check::red_zone(variable.size));
                }
            }
        }
        let align = largest_alignment(program);
        let block = kind.block(end.saturating_add(align - ALIGNMENT))?.zeroed();
        let base = block.start().next_multiple_of(align);
        let places: Vec<_> = offsets.into_iter().map(|(id, offset)| (id, base + offset)).collect();
        let placed = places.iter().map(|&(id, address)| (&variables[id.index()], address));
        let listings = placed.filter(|(variable, _)| variable.size > 0).map(|(variable, at)| {
            let watch = Watch::variable(&variable.name, at..at + variable.size, &block.mapping);
            (Listing::new(context, kind, at, variable.size), watch)
        });
        Ok(Arc::new(Storage { _listings: listings.collect(), block, places }))
    }
}
