//! Which function reads each opcode.

use super::meaning::Decoded;
use super::name::Name;
use super::{approximate, bitwise, compare, convert, float, integer, video};

pub fn meaning(name: &mut Name) -> Decoded {
    let decoder = if name.is_float() { of_floats(name) } else { of_integers(name.opcode) };
    let unknown = || name.refuse("Rouge knows no such instruction for that type");
    let meaning = decoder.or_else(|| of_any_type(name.opcode)).ok_or_else(unknown)?(name)?;
    name.finish()?;
    Ok(meaning)
}

type Decoder = fn(&mut Name) -> Decoded;

fn of_any_type(opcode: &str) -> Option<Decoder> {
    Some(match opcode {
        "setp" => compare::setp,
        "set" => compare::set,
        "selp" => compare::selp,
        "slct" => compare::slct,
        "cvt" => convert::cvt,
        "atom" => atomic,
        _ => return None,
    })
}

fn of_integers(opcode: &str) -> Option<Decoder> {
    Some(match opcode {
        "add" | "sub" => integer::add,
        "mul" | "mul24" => integer::mul,
        "mad" | "mad24" => integer::mad,
        "addc" | "subc" | "madc" => integer::with_carry,
        "div" | "rem" => integer::divide,
        "abs" | "neg" => integer::sign,
        "min" | "max" => integer::extremum,
        "sad" => integer::sad,
        "dp2a" | "dp4a" => integer::dot,
        "and" | "or" | "xor" | "not" => bitwise::logic,
        "cnot" => bitwise::cnot,
        "lop3" => bitwise::lop3,
        "shl" => bitwise::shl,
        "shr" => bitwise::shr,
        "shf" => bitwise::funnel,
        "popc" | "clz" | "brev" => bitwise::count,
        "bfind" => bitwise::bfind,
        "fns" => bitwise::fns,
        "bfe" => bitwise::bfe,
        "bfi" => bitwise::bfi,
        "szext" => bitwise::szext,
        "bmsk" => bitwise::bmsk,
        "prmt" => bitwise::prmt,
        "vadd" | "vsub" | "vabsdiff" | "vmin" | "vmax" | "vshl" | "vshr" | "vset" => video::scalar,
        "vmad" => video::vmad,
        "vadd2" | "vsub2" | "vavrg2" | "vabsdiff2" | "vmin2" | "vmax2" | "vset2" => video::simd,
        "vadd4" | "vsub4" | "vavrg4" | "vabsdiff4" | "vmin4" | "vmax4" | "vset4" => video::simd,
        _ => return None,
    })
}

fn of_floats(name: &Name) -> Option<Decoder> {
    let approximate = name.has("approx") || name.has("full");
    Some(match name.opcode {
        "add" | "sub" => float::add,
        "mul" => float::mul,
        "fma" | "mad" => float::fma,
        "div" if approximate => approximate::div,
        "rcp" | "sqrt" if approximate => approximate::root_or_reciprocal,
        "rsqrt" => approximate::root_or_reciprocal,
        "ex2" | "lg2" | "sin" | "cos" | "tanh" => approximate::transcendental,
        "div" | "rcp" => float::div,
        "sqrt" => float::sqrt,
        "abs" | "neg" => float::sign,
        "copysign" => float::copysign,
        "min" | "max" => float::extremum,
        "testp" => compare::testp,
        _ => return None,
    })
}

/// The forms that [`atomic_forms`](super::atomic_forms) names.
fn atomic(name: &mut Name) -> Decoded {
    let global = name.one_of("global shared")? == "global";
    name.opcode = name.one_of("add min max inc dec")?;
    match name.opcode {
        "add" => float::atomic_add(name, global),
        "min" | "max" => float::extremum(name),
        _ => integer::count(name),
    }
}
