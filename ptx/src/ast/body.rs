//! A function's body: a flat list of statements in which every name is already resolved.
//!
//! Scopes are gone. Ids are dense, each indexes a table of the [`Body`], and every label is
//! placed exactly once. Nothing here knows what an opcode means or which operands it takes.

use super::{
    BranchTargetsId, CallTargetsId, FunctionId, LabelId, LocalId, PrototypeId, RegisterId,
};
use super::{Symbol, Type, Variable, VariableId};
use crate::Position;

/// The statements of a function, and the things that they name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Body {
    /// In source order.
    pub statements: Vec<Statement>,
    /// The `.reg` returns and parameters, then the body's own. Of `%r<N>`, only those in use.
    pub registers: Vec<Register>,
    /// The name of each label.
    pub labels: Vec<Box<str>>,
    /// The variables declared in any scope of the body, in `.local`, `.shared` or `.param`. Those
    /// in `.global` or `.const` belong to the module.
    pub locals: Vec<Variable>,
    /// The `.callprototype`s.
    pub prototypes: Vec<Prototype>,
    /// The `.branchtargets` lists.
    pub branch_targets: Vec<Vec<LabelId>>,
    /// The `.calltargets` lists.
    pub call_targets: Vec<Vec<FunctionId>>,
}

impl Body {
    /// The instructions, in source order.
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.statements.iter().filter_map(|statement| match statement {
            Statement::Instruction(instruction) => Some(instruction),
            _ => None,
        })
    }
}

/// A virtual register.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Register {
    /// The name as written, for messages.
    pub name: Box<str>,
    /// The type of one element.
    pub ty: Type,
    /// The `N` of `.vN`, or 1.
    pub vector_width: u8,
    /// Its declaration, if that is at module scope. Every function then sees the same register.
    pub of_module: Option<VariableId>,
}

/// The signature of an indirect call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prototype {
    /// What the callee returns.
    pub returns: Vec<Variable>,
    /// What it takes.
    pub params: Vec<Variable>,
}

/// One step of a body.
#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    /// The place that a label names.
    Label(LabelId),
    /// A `.loc`: the source of the instructions that follow.
    Loc {
        /// Their own line.
        at: Loc,
        /// The call of their function, if that was inlined.
        inlined_at: Option<Loc>,
        /// What [`DebugSections::string_at`](crate::DebugSections::string_at) finds its name by.
        function_name: Option<Position>,
    },
    /// An instruction.
    Instruction(Instruction),
}

/// A place in the program that the PTX was compiled from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Loc {
    /// A key of [`Module::files`](super::Module::files), though it may be missing there.
    pub file: u32,
    /// From 1; 0 for code that has no line.
    pub line: u32,
    /// From 1; 0 if unknown.
    pub column: u32,
}

/// `@guard mnemonic operands;`
#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    /// The predicate that it runs under.
    pub guard: Option<Guard>,
    /// The opcode with all its modifiers, such as `cvt.rn.ftz.f32.f64` or `ld.shared::cta.u8`.
    pub mnemonic: Box<str>,
    /// In source order.
    pub operands: Vec<Operand>,
    /// Where the mnemonic is, for [`Function::error_at`](super::Function::error_at).
    pub position: Position,
}

impl Instruction {
    /// The mnemonic up to its first dot.
    pub fn opcode(&self) -> &str {
        self.mnemonic.split_once('.').map_or(&self.mnemonic, |(opcode, _)| opcode)
    }

    /// The rest of the mnemonic, without the dots.
    pub fn modifiers(&self) -> impl Iterator<Item = &str> {
        self.mnemonic.split('.').skip(1)
    }
}

/// `@p` or `@!p`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    /// A `.pred` register.
    pub register: RegisterId,
    /// Whether the instruction runs when the predicate is false.
    pub negated: bool,
}

/// The value of a constant expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    /// The 64 bits of an integer, signed or not. `WARP_SZ` is one.
    Integer(i64),
    /// The bits of a `0f` literal.
    F32(u32),
    /// The bits of a `0d` or decimal literal.
    F64(u64),
}

/// An operand of an instruction.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    /// A whole register, which may be a vector.
    Register(RegisterId),
    /// One element of a vector register: `v.x` or `v.r` is 0.
    Element(RegisterId, u8),
    /// A register with a video instruction's selector or mask, less its dot: `b0`, `h10`.
    Selected(RegisterId, Box<str>),
    /// A `%name` that nothing declares, as written: `%tid.x`, `%clock64`.
    Special(Box<str>),
    /// A literal or a folded expression.
    Constant(Constant),
    /// A name and a byte offset: `f`, `x` or `x+8`.
    Symbol(Symbol, i64),
    /// `array[index+offset]`
    Subscript(Subscript),
    /// `a+1`: a register or a special register, plus an integer.
    Plus(Box<Operand>, i64),
    /// `[base+offset]`
    Address(Address),
    /// `[image, sampler, {coordinates}]`: any brackets that hold a comma.
    Image(Vec<Operand>),
    /// `{a, b}`
    Vector(Vec<Operand>),
    /// `(a, b)`: the results or the arguments of a call.
    List(Vec<Operand>),
    /// `d|p`
    Pair(Box<Operand>, Box<Operand>),
    /// `!p`
    Not(Box<Operand>),
    /// `-a`, in a video instruction.
    Minus(Box<Operand>),
    /// `_`
    Sink,
    /// The target of a branch.
    Label(LabelId),
    /// The targets of a `brx.idx`.
    BranchTargets(BranchTargetsId),
    /// The possible callees of an indirect call.
    CallTargets(CallTargetsId),
    /// The signature of an indirect call.
    Prototype(PrototypeId),
}

/// A memory operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// What the offset counts from.
    pub base: Base,
    /// In bytes.
    pub offset: i64,
}

/// An element of an array. It counts scalars, whatever the array's bounds and vector width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subscript {
    /// A variable or a parameter.
    pub array: Symbol,
    /// The scalar register that is added to the offset, if there is one.
    pub index: Option<RegisterId>,
    /// In elements.
    pub offset: i64,
}

/// The start of an [`Address`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// Nothing: the offset is the address.
    Absolute,
    /// The address in a scalar register.
    Register(RegisterId),
    /// The address of a variable or a parameter.
    Symbol(Symbol),
}

index_by! {
    Body {
        RegisterId => registers: Register,
        LabelId => labels: Box<str>,
        LocalId => locals: Variable,
        PrototypeId => prototypes: Prototype,
        BranchTargetsId => branch_targets: Vec<LabelId>,
        CallTargetsId => call_targets: Vec<FunctionId>,
    }
}
