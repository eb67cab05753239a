//! The header's C runtime: `runtime.h`, with its sizes and `struct rouge_context` taken from
//! [`abi`].

use std::mem::offset_of;

use rouge_ir::abi::{self, Context};

/// A field of a structure: its offset, its size, and its declaration in C.
type Field = (usize, usize, &'static str);

macro_rules! fields {
    ($($name:ident: $declaration:literal,)*) => {
        vec![$((offset_of!(Context, $name), size_of_field(|it| &it.$name), $declaration)),*]
    };
}

fn size_of_field<T>(_: fn(&Context) -> &T) -> usize {
    size_of::<T>()
}

// C aligns the structure as it does the pointers in it.
const _: () = assert!(align_of::<Context>() == align_of::<*const u8>());

pub fn source() -> String {
    // C programs may use these names, so they never change. Any other field is padding to C, which
    // `rouge_launch` zeroes.
    let fields = fields! {
        params: "const void *params",
        constants: "const void *constants",
        symbols: "const void *symbols",
        shared: "void *shared",
        local: "void *local",
        state: "void *state",
        invoke: "void *invoke",
        settle: "void *settle",
        probe: "void *probe",
        safe_ranges: "void *screens",
        fma: "uint64_t (*fma)(uint64_t, uint64_t, uint64_t)",
        local_stride: "uint32_t local_stride",
        resume: "uint32_t resume",
        dynamic_shared_size: "uint32_t dynamic_shared_size",
        ctaid: "rouge_dim3 ctaid",
        nctaid: "rouge_dim3 nctaid",
        ntid: "rouge_dim3 ntid",
    };
    include_str!("runtime.h")
        .replace("@CONTEXT_FIELDS@", &declare(fields, size_of::<Context>()))
        .replace("@CONTEXT_SIZE@", &size_of::<Context>().to_string())
        .replace("@PARAM_WINDOW@", &abi::PARAM_WINDOW.to_string())
        .replace("@SHARED_WINDOW@", &abi::SHARED_WINDOW.to_string())
        .replace("@SHARED_LIMIT@", &abi::RESERVED_AREAS[0].to_string())
}

/// The body of a C structure of `size` bytes, with each field at its offset.
fn declare(mut fields: Vec<Field>, size: usize) -> String {
    let padding = |from: usize, to: usize| match to - from {
        0 => String::new(),
        bytes => format!("    char reserved_{from}[{bytes}];\n"),
    };
    fields.sort();
    let (mut text, mut end) = (String::new(), 0);
    for (offset, size, declaration) in fields {
        text += &format!("{}    {declaration};\n", padding(end, offset));
        end = offset + size;
    }
    text + &padding(end, size)
}

#[cfg(test)]
mod tests {
    #[test]
    fn fields_that_c_does_not_name_become_padding() {
        let text = super::declare(vec![(16, 4, "int b"), (0, 8, "long a")], 24);
        let lines = Vec::from_iter(text.lines().map(str::trim));
        assert_eq!(lines, ["long a;", "char reserved_8[8];", "int b;", "char reserved_20[4];"]);
    }
}
