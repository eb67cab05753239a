//! Turns a location in a GPU's terms, which names PTX's registers and variables, into one among a
//! puppet's values, and puts what it needs on the watchlist.

use gimli::write::{Address, Expression};
use gimli::*;
use rouge_ptx::{DebugSections, FunctionId, LocalId, RegisterId, Symbol};
use rouge_translator::Watch;

use super::unit::Unit;
use crate::puppet::VALUES;

pub type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// Gives nothing for what has no such place.
#[allow(non_upper_case_globals, reason = "DWARF names its operations so")]
pub fn convert(
    unit: &mut Unit,
    text: &DebugSections,
    function: Option<FunctionId>,
    mut from: Bytes,
) -> Option<Expression> {
    let mut to = Expression::new();
    while !from.is_empty() {
        match DwOp(from.read_u8().ok()?) {
            DW_OP_addr => {
                let (name, offset) = text.name_of(from.read_u64().ok()?)?;
                match (
                    function.and_then(|id| Some((id, own_symbol(unit, id, name)?))),
                    text.symbol(name),
                ) {
                    (Some((id, symbol)), _) => {
                        push_value(unit, id, Watch::Address(symbol), &mut to)?
                    }
                    (None, Some(Symbol::Variable(id))) => {
                        let index = index_of(&mut unit.watchlist.variables, id);
                        to.op_addr(Address::Constant(unit.at.variables + 8 * index));
                        to.op_deref();
                    }
                    _ => return None,
                }
                to.op_plus_uconst(offset.into());
            }
            // The number of a register is the bytes of its name.
            op @ (DW_OP_regx | DW_OP_bregx) => {
                let (id, name) = (function?, from.read_uleb128().ok()?.to_be_bytes());
                let name = name.rsplit(|&byte| byte == 0).next()?;
                let registers = &unit.module[id].body().ok()?.registers;
                let index = registers.iter().position(|it| it.name.as_bytes() == name)?;
                push_value(unit, id, Watch::Register(RegisterId(index as u32)), &mut to)?;
                match op {
                    DW_OP_regx => to.op(DW_OP_stack_value),
                    _ => to.op_plus_uconst(from.read_sleb128().ok()? as u64),
                }
            }
            DW_OP_plus_uconst => to.op_plus_uconst(from.read_uleb128().ok()?),
            DW_OP_constu => to.op_constu(from.read_uleb128().ok()?),
            DW_OP_consts => to.op_consts(from.read_sleb128().ok()?),
            DW_OP_piece => to.op_piece(from.read_uleb128().ok()?),
            op @ (DW_OP_stack_value | DW_OP_deref | DW_OP_plus | DW_OP_minus) => to.op(op),
            op if (DW_OP_lit0..=DW_OP_lit31).contains(&op) => to.op(op),
            _ => return None,
        }
    }
    Some(to)
}

fn own_symbol(unit: &Unit, function: FunctionId, name: &str) -> Option<Symbol> {
    let (params, locals) =
        (&unit.module[function].params, &unit.module[function].body().ok()?.locals);
    let [param, local] = [params, locals].map(|all| all.iter().position(|it| it.name == name));
    param.map(|it| Symbol::Param(it as u32)).or(local.map(|it| Symbol::Local(LocalId(it as u32))))
}

fn push_value(
    unit: &mut Unit,
    function: FunctionId,
    watch: Watch,
    to: &mut Expression,
) -> Option<()> {
    let index = index_of(&mut unit.watchlist.functions.get_mut(&function)?.values, watch);
    to.op_breg(X86_64::RBP, VALUES);
    to.op_deref();
    to.op_plus_uconst(8 * index);
    to.op_deref();
    Some(())
}

/// It is added if it is new.
fn index_of<T: PartialEq>(all: &mut Vec<T>, one: T) -> u64 {
    all.iter().position(|it| *it == one).unwrap_or_else(|| {
        all.push(one);
        all.len() - 1
    }) as u64
}
