//! Expands the tables in `forms/`, each line of which stands for many forms.
//!
//! | Text | Meaning |
//! |---|---|
//! | `(a\|b)` | each alternative in turn |
//! | `$T(a\|b)` | the same, where any other `$T` on the line repeats the choice |
//! | `%NAME = text` | a line that defines an abbreviation |
//! | `<f32`, `>f32` | a register with an [input](crate::inputs) of this kind, or with an output |
//!
//! A line that starts with a space continues the one before. What is left is PTX, which may use the
//! registers that [`kernel`](crate::kernel) declares.

use std::collections::HashSet;

const TABLES: [&str; 9] = [
    include_str!("../forms/integer.txt"),
    include_str!("../forms/float.txt"),
    include_str!("../forms/convert.txt"),
    include_str!("../forms/video.txt"),
    include_str!("../forms/atomic.txt"),
    include_str!("../forms/warp.txt"),
    include_str!("../forms/matrix.txt"),
    include_str!("../forms/warpgroup.txt"),
    include_str!("../forms/contraction.txt"),
];

/// Every form, once.
pub fn forms() -> Vec<String> {
    let mut forms = Vec::new();
    for table in TABLES {
        let mut abbreviations = Vec::<(String, String)>::new();
        for line in table.replace("\n    ", " ").lines() {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let spelled = abbreviations
                .iter()
                .fold(line.to_owned(), |line, (name, text)| line.replace(name, text));
            match spelled.split_once(" = ") {
                Some((name, text)) => abbreviations.push((name.into(), text.into())),
                None => expand(&spelled, &mut forms),
            }
        }
    }
    let mut seen = HashSet::new();
    forms.retain(|form| seen.insert(form.clone()));
    forms
}

fn expand(line: &str, forms: &mut Vec<String>) {
    let Some((before, rest)) = line.split_once('(') else {
        return forms.push(line.into());
    };
    let (choices, after) = rest.split_once(')').expect("a closing parenthesis");
    let variable =
        before.get(before.len().saturating_sub(2)..).filter(|name| name.starts_with('$'));
    for choice in choices.split('|') {
        let chosen = match variable {
            Some(name) => format!("{before}{after}").replace(name, choice),
            None => format!("{before}{choice}{after}"),
        };
        expand(&chosen, forms);
    }
}
