//! Which definition a name gets, and what is kept.

use rouge_ptx::{LinkError, Module, Operand, Symbol, VariableId, link, link_partial};

fn modules<const N: usize>(texts: [&str; N]) -> [Module; N] {
    texts.map(|text| Module::parse(&format!(".version 8.0 .target sm_80 {text}")).unwrap())
}

/// The symbol that a function's first instruction starts with.
fn first_use(module: &Module, function: &str) -> Symbol {
    let body = module[module.function(function).unwrap()].body().unwrap();
    match body.instructions().next().unwrap().operands[0] {
        Operand::Symbol(symbol, _) => symbol,
        ref other => panic!("{other:?}"),
    }
}

/// The first opcode of what a function calls.
fn callee(module: &Module, function: &str) -> String {
    let Symbol::Function(id) = first_use(module, function) else { panic!("not a function") };
    module[id].body().unwrap().instructions().next().unwrap().opcode().to_owned()
}

const CALLER: &str = ".extern .func f(); .visible .entry k() { call f; }";

#[test]
fn a_strong_definition_wins_and_else_the_first_weak_one() {
    let weak = ".weak .func f() { first; } .entry own() { call f; }";
    let [caller, weak, later, strong] =
        modules([CALLER, weak, ".weak .func f() { second; }", ".visible .func f() { strong; }"]);
    assert_eq!(callee(&link([&caller, &weak, &later]).unwrap(), "k"), "first");
    let linked = link([&weak, &caller, &strong, &later]).unwrap();
    assert_eq!([callee(&linked, "k"), callee(&linked, "own")], ["strong", "strong"]);
}

#[test]
fn the_largest_common_variable_wins() {
    let texts =
        [".common .global .u8 x[2];", ".common .global .u8 x[9];", ".extern .global .u8 x[];"];
    let linked = link(&modules(texts)).unwrap();
    assert_eq!(linked.variables.iter().map(|v| v.size).collect::<Vec<_>>(), [9]);
}

#[test]
fn private_names_stay_apart() {
    let linked = link(&modules([
        ".func f() { one; } .global .u8 x = 1; .entry a() { call f; } .entry ax() { op x; }",
        ".func f() { two; } .visible .global .u8 x = 2; .entry b() { call f; }",
    ]))
    .unwrap();
    assert_eq!([callee(&linked, "a"), callee(&linked, "b")], ["one", "two"]);
    let value = |id: VariableId| linked[id].initializer.as_ref().unwrap().bytes[0];
    let Symbol::Variable(private) = first_use(&linked, "ax") else { panic!("not a variable") };
    assert_eq!([value(private), value(linked.variable("x").unwrap())], [1, 2]);
}

#[test]
fn only_what_is_reachable_is_kept() {
    let linked = link(&modules([
        ".extern .func g(); .global .u64 pointer = g;",
        ".extern .func missing(); .visible .func unused() { call missing; }
         .func h() {} .visible .func g() { call h; } .shared .u8 idle[9];",
    ]))
    .unwrap();
    assert_eq!(linked.functions.iter().map(|f| &*f.name).collect::<Vec<_>>(), ["g", "h"]);
    let [pointer] = &linked.variables[..] else { panic!("{:?}", linked.variables) };
    let target = pointer.initializer.as_ref().unwrap().relocations[0].symbol;
    assert_eq!(target, Symbol::Function(linked.function("g").unwrap()));
}

#[test]
fn an_alias_can_be_the_definition() {
    let aliased = ".func real() { real; } .visible .func f(); .alias f, real;";
    assert_eq!(callee(&link(&modules([CALLER, aliased])).unwrap(), "k"), "real");
}

#[test]
fn conflicts_and_gaps_are_errors() {
    let strong = ".visible .func f() {}";
    let error = |texts: [&str; 2]| link(&modules(texts)).unwrap_err();
    assert_eq!(error([strong, strong]), LinkError::Duplicate("f".into()));
    assert_eq!(error([CALLER, ".func f() {}"]), LinkError::Undefined("f".into()));
    assert_eq!(error([CALLER, ".visible .global .u8 f;"]), LinkError::Mismatch("f".into()));
    let reader = ".extern .global .u8 x; .entry k() { op x; }";
    assert_eq!(error([reader, ""]), LinkError::Undefined("x".into()));
}

#[test]
fn a_partial_link_can_be_finished_later() {
    let [caller, library] = modules([CALLER, ".visible .func f() { late; }"]);
    let partial = link_partial([&caller]).unwrap();
    assert_eq!(partial.undefined().collect::<Vec<_>>(), ["f"]);
    assert_eq!(callee(&link([&library, &partial]).unwrap(), "k"), "late");
}

#[test]
fn the_runtime_supplies_its_own_functions_and_shared_memory() {
    let linked = link(&modules([
        ".extern .func vprintf(); .extern .func __cudaCDP2LaunchDeviceV2(); .extern .shared .b8 s[];
         .entry k() { call __cudaCDP2LaunchDeviceV2; call vprintf; op s; }",
        ".visible .func __cudaCDP2LaunchDeviceV2() {} .visible .entry library_kernel() {}",
    ]))
    .unwrap();
    assert_eq!(linked.functions.iter().filter(|f| f.is_defined()).count(), 1);
    assert!(linked.variables[0].is_dynamic_shared());
}

#[test]
fn lines_keep_their_files() {
    let linked = link(&modules([
        r#".file 1 "a.cu" .entry a() { .loc 1 5 0 ret; }"#,
        r#".file 1 "b.cu" .entry b() { .loc 1 5 0 ret; }"#,
    ]))
    .unwrap();
    for (_, kernel) in linked.kernels() {
        let line = kernel.line_at(kernel.body().unwrap().instructions().next().unwrap().position);
        assert_eq!(linked.place(line).to_string(), format!("{}.cu:5", kernel.name));
    }
}

#[test]
fn the_variables_of_a_body_are_linked_as_the_modules_own() {
    let linked = link(&modules([
        ".visible .global .u32 theirs = 5;",
        ".entry k() { .extern .global .u32 theirs; .const .u32 own = 6; op theirs, own; }",
    ]))
    .unwrap();
    let (_, kernel) = linked.kernels().next().unwrap();
    let first_byte = |operand: &Operand| match *operand {
        Operand::Symbol(Symbol::Variable(id), 0) => {
            linked[id].initializer.as_ref().unwrap().bytes[0]
        }
        _ => panic!("{operand:?}"),
    };
    let operands = &kernel.body().unwrap().instructions().next().unwrap().operands;
    assert_eq!(Vec::from_iter(operands.iter().map(first_byte)), [5, 6]);
    assert_eq!(linked.variable("own"), None);
}
