//! What well-formed PTX parses to.

use rouge_ptx::Operand::{self, Register as Reg};
use rouge_ptx::*;

const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";
const TOUR: &str = include_str!("tour.ptx");

fn module(items: &str) -> Module {
    Module::parse(&format!("{HEADER}{items}")).unwrap_or_else(|error| panic!("{error}"))
}

fn body(statements: &str) -> Body {
    let globals = ".global .u32 table[8][2];\n.func f();\n";
    let module = module(&format!("{globals}.entry k(.param .u64 p) {{\n{statements}\n}}"));
    let (_, kernel) = module.kernels().next().unwrap();
    kernel.body().unwrap_or_else(|error| panic!("{error}")).clone()
}

/// The operands of one instruction. `a`, `q` and `v` are registers 0, 1 and 2.
fn operands(instruction: &str) -> Vec<Operand> {
    let body = body(&format!(".reg .b32 a; .reg .pred q; .reg .v4 .f32 v; {instruction};"));
    body.instructions().next().unwrap().operands.clone()
}

const A: RegisterId = RegisterId(0);
const Q: RegisterId = RegisterId(1);
const V: RegisterId = RegisterId(2);
const TABLE: Symbol = Symbol::Variable(VariableId(0));

fn int(value: i64) -> Operand {
    Operand::Constant(Constant::Integer(value))
}

fn initial(declaration: &str) -> (u64, Initializer) {
    let module = module(&format!(".global .u8 x[4];\n.global {declaration};"));
    let variable = module.variables.last().unwrap();
    (variable.size, variable.initializer.clone().unwrap())
}

#[test]
fn integer_expressions_follow_the_isa() {
    let cases = [
        ("010 + 0x1F + 0b11 + 7U", 49),
        ("0xFFFFFFFFFFFFFFFF", -1),
        ("-9223372036854775808", i64::MIN),
        ("1 + 2 * 3 << 1 | 1", 15),
        ("(WARP_SZ - 1) & ~3", 28),
        ("-8 / 3", -2),
        ("-8 / 2U", i64::MAX - 3),
        ("-8 >> 1", -4),
        ("(.u64) -8 >> 60", 15),
        ("(.s64) 0xFFFFFFFFFFFFFFFF < 0", 1),
        ("-1 < 0U", 0),
        ("17 % 5", 2),
        ("1 << 64", 0),
        ("!5 || 2 && 3", 1),
        ("0 ? 1 : 1 ? WARP_SZ : 3", 32),
        ("0x1e+1", 31),
        ("1.5 >= 2.0", 0),
    ];
    for (text, value) in cases {
        assert_eq!(operands(&format!("op {text}")), [int(value)], "{text}");
    }
}

#[test]
fn float_literals_keep_their_bits() {
    let double = |value: f64| Constant::F64(value.to_bits());
    let cases = [
        ("0f7FA00001", Constant::F32(0x7FA0_0001)),
        ("-0F3F800000", Constant::F32(0xBF80_0000)),
        ("0d7FF4000000000001", Constant::F64(0x7FF4_0000_0000_0001)),
        ("-0.0", double(-0.0)),
        (".5", double(0.5)),
        ("1.", double(1.0)),
        ("25e-2 * 2.0", double(0.5)),
    ];
    for (text, constant) in cases {
        assert_eq!(operands(&format!("op {text}")), [Operand::Constant(constant)], "{text}");
    }
}

#[test]
fn addresses() {
    let cases = [
        ("[a]", Base::Register(A), 0),
        ("[ a + -4 ]", Base::Register(A), -4),
        ("[a-4+2*8]", Base::Register(A), 12),
        ("[a].unified", Base::Register(A), 0),
        ("[0x100]", Base::Absolute, 256),
        ("[table+12]", Base::Symbol(TABLE), 12),
        ("[p]", Base::Symbol(Symbol::Param(0)), 0),
    ];
    for (text, base, offset) in cases {
        let address = Operand::Address(Address { base, offset });
        assert_eq!(operands(&format!("op {text}")), [address], "{text}");
    }
}

#[test]
fn other_operands() {
    let boxed = |id| Box::new(Reg(id));
    let cases = [
        ("a|q", Operand::Pair(boxed(A), boxed(Q))),
        ("_|q", Operand::Pair(Box::new(Operand::Sink), boxed(Q))),
        ("!q", Operand::Not(boxed(Q))),
        ("-a", Operand::Minus(boxed(A))),
        ("v.b", Operand::Element(V, 2)),
        ("a.b3210", Operand::Selected(A, "b3210".into())),
        ("{v.w, _, 1}", Operand::Vector(vec![Operand::Element(V, 3), Operand::Sink, int(1)])),
        ("[a, {a}]", Operand::Image(vec![Reg(A), Operand::Vector(vec![Reg(A)])])),
        ("%tid.x", Operand::Special("%tid.x".into())),
        ("%envreg2", Operand::Special("%envreg2".into())),
        ("table-4", Operand::Symbol(TABLE, -4)),
        ("table[a+3]", Operand::Subscript(Subscript { array: TABLE, index: Some(A), offset: 3 })),
        ("a+2*3", Operand::Plus(boxed(A), 6)),
    ];
    for (text, operand) in cases {
        assert_eq!(operands(&format!("op {text}")), [operand], "{text}");
    }
    let f = Operand::Symbol(Symbol::Function(FunctionId(0)), 0);
    let lists = [Operand::List(vec![Reg(A)]), f, Operand::List(vec![])];
    assert_eq!(operands("call.uni (a), f, ()"), lists);
}

#[test]
fn mnemonics_are_kept_whole() {
    let body = body(".reg .pred q; @!q ld .shared::cta.L2::128B\n.u32 1; tex.2d.v4{1}; ret;");
    let mnemonics: Vec<_> = body.instructions().map(|i| &*i.mnemonic).collect();
    assert_eq!(mnemonics, ["ld.shared::cta.L2::128B.u32", "tex.2d.v4", "ret"]);
    let first = body.instructions().next().unwrap();
    assert_eq!(first.guard, Some(Guard { register: RegisterId(0), negated: true }));
    assert_eq!((first.opcode(), first.modifiers().count()), ("ld", 3));
}

#[test]
fn a_range_makes_only_the_registers_in_use() {
    let body = body(".reg .b32 %r<16000000>; .reg .f64 %d1<20>; op %r15999999, %d119, %r0, %r0;");
    let registers: Vec<_> = body.registers.iter().map(|r| (&*r.name, r.ty)).collect();
    assert_eq!(registers, [("%r15999999", Type::B32), ("%d119", Type::F64), ("%r0", Type::B32)]);
}

#[test]
fn inner_scopes_shadow_registers_and_labels() {
    let body = body(
        ".reg .b32 %r<2>;
         op %r1, L;
         { .reg .b64 %r1; op %r1, L; L: }
         { op %r1, L; }
         L:",
    );
    let operands: Vec<_> = body.instructions().map(|i| i.operands.clone()).collect();
    let pair = |register, label| vec![Reg(RegisterId(register)), Operand::Label(LabelId(label))];
    assert_eq!(operands, [pair(0, 1), pair(1, 0), pair(0, 1)]);
}

#[test]
fn initialisers_are_flattened() {
    let cases: [(&str, u64, &[u8]); 6] = [
        (".s16 y[2][3] = {{1}, {-2, 3}}", 12, &[1, 0, 0xFE, 0xFF, 3, 0]),
        (".u8 y[][2] = {{1, 2}, {3}}", 4, &[1, 2, 3]),
        (".v2 .u8 y[2] = {{1, 2}, {3, 4}}", 4, &[1, 2, 3, 4]),
        (".f32 y[] = {1.5, 0f00000001}", 8, &[0, 0, 0xC0, 0x3F, 1, 0, 0, 0]),
        (".u8 y[1000000000000] = {0xFF00(0x1200 + 0x134)}", 1_000_000_000_000, &[0x13]),
        (".u32 y = 1 << 8", 4, &[0, 1, 0, 0]),
    ];
    for (declaration, size, bytes) in cases {
        let expected = Initializer { bytes: bytes.to_vec(), ..Initializer::default() };
        assert_eq!(initial(declaration), (size, expected), "{declaration}");
    }
}

#[test]
fn addresses_in_initialisers_become_relocations() {
    let relocate = |declaration| {
        let (_, Initializer { mut bytes, relocations, .. }) = initial(declaration);
        relocations.iter().for_each(|relocation| relocation.apply(0x0102_03FF, &mut bytes));
        (bytes, relocations.iter().map(|r| r.generic).collect::<Vec<_>>())
    };
    let words = relocate(".u32 y[] = {generic(x)+2, y}");
    assert_eq!(words, (vec![1, 4, 2, 1, 0xFF, 3, 2, 1], vec![true, false]));
    let bytes = relocate(".u8 y[3] = {9, 0XFF(generic(x)+1), 0xFF00(generic(x)+1)}");
    assert_eq!(bytes, (vec![9, 0, 4], vec![true, true]));
}

#[test]
fn the_tour_is_read_in_full() {
    let module = Module::parse(TOUR).unwrap();
    module.check().unwrap_or_else(|error| panic!("{error}"));
    assert_eq!((module.version, module.target.sm), ((8, 8), 90));
    assert_eq!(module.files.values().collect::<Vec<_>>(), ["/src/a \"b\".cu", "/src/c.h"]);
    assert_eq!(module.function("second_name"), module.function("twice"));
    assert_eq!(module.undefined().count(), 0);

    let variable = |name| &module[module.variable(name).unwrap()];
    assert!(variable("counter").managed && variable("dynamic").is_dynamic_shared());
    assert_eq!(variable("old_texture").ty, Type::Texref);
    let sampler = variable("sampler").initializer.as_ref().unwrap();
    assert_eq!(sampler.fields[0], ("filter_mode".to_owned(), "nearest".to_owned()));

    let twice = &module[module.function("twice").unwrap()];
    assert_eq!(twice.params[0].register, Some(RegisterId(1)));

    let (_, kernel) = module.kernels().next().unwrap();
    assert_eq!(kernel.param_layout(), (vec![0, 8, 16], 40));
    assert_eq!((kernel.params[1].points_to, kernel.params[1].align), (Some(Space::Global), 8));
    assert_eq!(kernel.tuning.max_threads, Some([32, 4, 1]));
    let body = kernel.body().unwrap();
    let at = Loc { file: 1, line: 7, column: 3 };
    assert_eq!(body.statements[0], Statement::Loc { at, inlined_at: None, function_name: None });
    assert_eq!(body.branch_targets, [[LabelId(1), LabelId(0)]]);
    assert_eq!(body.call_targets, [[module.function("twice").unwrap()]]);
    assert_eq!(body.prototypes[0].params[0].size, 8);
}

#[test]
fn line_ends_marks_and_padding_change_nothing() {
    let count = |text: &str| {
        let module = Module::parse(text).unwrap();
        module.kernels().next().unwrap().1.body().unwrap().statements.len()
    };
    let dressed = format!("\u{feff}{}\0\0junk", TOUR.replace('\n', "\r\n"));
    assert_eq!(count(&dressed), count(TOUR));
    assert_eq!(count(&TOUR.replace('\n', "\r")), count(TOUR));
}

#[test]
fn a_bad_body_fails_alone() {
    let module = module(".entry bad() { op nowhere; } .entry good() { ret; }");
    let sound: Vec<_> = module.kernels().map(|(_, kernel)| kernel.body().is_ok()).collect();
    assert_eq!(sound, [false, true]);
    assert!(module.check().is_err());
}
