//! Atomic updates that take several instructions, most of them as loops around `atom.cas`.

use crate::runtime::mbarrier::{COUNT_MASK, PHASE_BIT};

const COUNT_BITS: u32 = COUNT_MASK.count_ones();

/// Replaces what `$1` points to, and leaves its old value in `$0`. `step` makes `new` from `old`.
pub fn exchange_loop(space: &str, bits: u8, step: &str) -> String {
    format!(
        "{{ .reg .b{bits} old, new; .reg .pred lost; ld.volatile{space}.b{bits} $0, [$1]; \
         again: mov.b{bits} old, $0; {step} atom{space}.cas.b{bits} $0, [$1], old, new; \
         setp.ne.b{bits} lost, $0, old; @lost bra again; }}"
    )
}

/// Replaces the 16 bytes at `$2`, and leaves them in `$0` and `$1`. The operands follow in halves.
pub fn exchange_128(compares: bool) -> String {
    let update = match compares {
        true => "mov.b128 y, {$5, $6}; atom.cas.b128 x, [$2], x, y;",
        false => "atom.exch.b128 x, [$2], x;",
    };
    format!(
        "{{ .reg .b128 x, y; mov.b128 x, {{$3, $4}}; membar.gl; {update} \
         membar.gl; mov.b128 {{$0, $1}}, x; }}"
    )
}

/// Starts an mbarrier at `$0` that expects `$1` arrivals. Thread IR reads an mbarrier's bits
/// itself, so they must be [Rouge's](crate::runtime::mbarrier) and not the hardware's.
pub fn mbarrier_init() -> String {
    format!(
        "{{ .reg .b64 state; cvt.u64.u32 state, $1; \
         bfi.b64 state, state, state, {COUNT_BITS}, {COUNT_BITS}; st.volatile.b64 [$0], state; }}"
    )
}

/// Gives the mbarrier at `$1` the arrivals `$2`, the drops `$3` and the bytes `$4`.
pub fn mbarrier_update() -> String {
    let fields = [
        ("pending", "sub", 0, COUNT_BITS),
        ("expected", "sub", COUNT_BITS, COUNT_BITS),
        ("bytes", "add", 2 * COUNT_BITS, PHASE_BIT - 2 * COUNT_BITS),
    ];
    let mut step = String::from(".reg .b64 pending, expected, bytes, t; .reg .pred over; ");
    for ((field, op, start, size), operand) in fields.into_iter().zip(2..) {
        step += &format!(
            "shr.u64 {field}, old, {start}; cvt.u64.u32 t, ${operand}; \
             {op}.u64 {field}, {field}, t; bfe.u64 {field}, {field}, 0, {size}; "
        );
    }
    step += &format!(
        "or.b64 t, pending, bytes; setp.eq.u64 over, t, 0; @over mov.b64 pending, expected; \
         selp.b64 t, {:#x}, 0, over; xor.b64 new, old, t; ",
        1u64 << PHASE_BIT
    );
    for (field, _, start, size) in fields {
        step += &format!("bfi.b64 new, {field}, new, {start}, {size}; ");
    }
    format!("membar.cta; {} membar.cta;", exchange_loop("", 64, &step))
}
