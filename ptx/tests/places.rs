//! The source that a line of PTX is traced back to.

use rouge_ptx::Module;

const TEXT: &str = r#".version 8.0 .target sm_80 .file 1 "a.cu" .file 2 "b.h"
.entry k() {
    first;
    .loc 1 10 2
    .loc 2 5 2, function_name outer, inlined_at 1 10 2
    .loc 2 2 2, function_name inner, inlined_at 2 5 2
    second   1,	2;
    .loc 1 11 2
    .loc 2 5 2, function_name outer, inlined_at 1 11 2
    .loc 2 2 2, function_name inner, inlined_at 2 5 2
    third;
    .loc 1 0 0
    fourth;
}"#;

#[test]
fn a_line_is_followed_through_the_calls_that_it_was_inlined_at() {
    let module = Module::parse(TEXT).unwrap();
    let chain = |line| module.place(line).sources.iter().map(|it| format!("{it} ")).collect();
    let chains: [String; 4] = [3, 7, 11, 13].map(chain);
    assert_eq!(chains, ["", "b.h:2 b.h:5 a.cu:10 ", "b.h:2 b.h:5 a.cu:11 ", ""]);
    assert_eq!(module.place(7).ptx, "second 1, 2;");
    for line in [0, 3, 99] {
        assert_eq!(module.place(line).to_string(), format!("PTX line {line}"));
    }
}
