//! Turns the device addresses that are accessed into host addresses, by adding their
//! [bias](Special::Bias). Routines still take device addresses.
//!
//! Where all have one bias, it can be added to any term of an address. It goes to the pointer,
//! which is mostly a parameter, so that it costs one addition and not one for each access.

use cranelift_entity::{EntitySet, SecondaryMap};
use rouge_ir::{
    Binary, Builder, Function, InstData, Intrinsic, Op, Scalar, Special, Value, Values, rewrite,
};

use crate::analysis::roots::{is_argument, is_distance, roots};

/// Whether the kernel may access an address that is computed from no argument.
pub fn loads_pointers(func: &Function) -> bool {
    let blocks = func.reverse_postorder();
    let addresses = func.insts_in(&blocks).filter_map(device_address);
    roots(func, addresses).into_iter().any(|root| !is_argument(func, root))
}

/// If the code `translates`, it asks the runtime for the bias of each address.
pub fn run(func: &mut Function, translates: bool) {
    rewrite::each_inst(func, |b, inst| match inst.op {
        Op::ToGeneric(_) => {
            let (window, bias) = (b.op(inst.op, &inst.args, Scalar::B64), bias(b));
            Some(Values::from_elem(b.binary(Binary::Sub, window, bias), 1))
        }
        op => {
            let address = device_address(inst).filter(|_| translates)?;
            let exact = b.binary_imm(Binary::Add, address, op.access()?.offset as u64);
            let (bias, mut args) =
                (b.invoke(Intrinsic::Translate, &[exact], &[Scalar::B64])[0], inst.args.clone());
            args[0] = b.binary(Binary::Add, address, bias);
            Some(b.inst(op, &args, &b.func.types(&inst.results)))
        }
    });
    if !translates {
        bias_pointers(func);
    }
}

/// Gives each address, and each sum on the way from its pointer, a biased twin beside it.
fn bias_pointers(func: &mut Function) {
    let blocks = func.reverse_postorder();
    let mut wanted = EntitySet::new();
    for mut address in func.insts_in(&blocks).map(device_address) {
        while let Some(value) = address.filter(|&value| wanted.insert(value)) {
            address = split(func, value).map(|(pointer, _)| pointer);
        }
    }
    let (mut twins, mut known_bias) = (SecondaryMap::<Value, Option<Value>>::new(), None);
    for block in blocks {
        let mut b = Builder::new(func, block);
        let mut insts = std::mem::take(&mut b.func[block].insts).into_iter();
        let bias = *known_bias.get_or_insert_with(|| bias(&mut b));
        let mut defined = Values::from(&b.func[block].params[..]);
        loop {
            for value in defined.into_iter().filter(|&value| wanted.contains(value)) {
                let sum =
                    split(b.func, value).and_then(|(it, distance)| Some((twins[it]?, distance)));
                let (x, y) = sum.unwrap_or((value, bias));
                twins[value] = Some(b.binary(Binary::Add, x, y));
            }
            let Some(inst) = insts.next() else { break };
            if let Some(twin) = device_address(&b.func[inst]).and_then(|address| twins[address]) {
                b.func[inst].args[0] = twin;
            }
            b.place(inst);
            defined = b.func[inst].results.clone();
        }
    }
}

fn bias(b: &mut Builder) -> Value {
    b.op(Op::Special(Special::Bias), &[], Scalar::B64)
}

fn device_address(inst: &InstData) -> Option<Value> {
    inst.op.access().filter(|access| !access.space.is_window()).map(|_| inst.args[0])
}

/// A sum's terms, of which the first is the likelier pointer.
fn split(func: &Function, value: Value) -> Option<(Value, Value)> {
    let (Op::Binary(Binary::Add), &[x, y]) = func.expr(value)? else { return None };
    Some(if is_distance(func, x) || is_argument(func, y) && !is_argument(func, x) {
        (y, x)
    } else {
        (x, y)
    })
}
