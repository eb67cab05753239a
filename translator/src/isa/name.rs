//! The name of a form, and its reading word by word.
//!
//! A name is the mnemonic, such as `cvt.rn.f16.f32`. Where the operands matter too, a space and a
//! note for each follow, with commas between them: `vmad.s32.s32.s32 _,-_.h1,_.b0,_`. A note is `_`
//! for the register, with its selector and sign. [`annotate`](crate::passes::annotate) adds the
//! selectors `.flushed` and `.unit`.
//!
//! As in ptxas, only the order of the types matters. A decoder takes the words that its opcode
//! allows, and any word that is left makes the form unsupported.

use std::borrow::Cow;

use rouge_ptx::{Instruction, Operand};
use smallvec::SmallVec;

use super::Unsupported;
use super::bits::Facts;
use super::format::Format;
use super::types::Ty;

pub fn of(instruction: &Instruction) -> Cow<'_, str> {
    let Instruction { mnemonic, operands, .. } = instruction;
    let has_notes = match instruction.opcode() {
        "min" | "max" => operands.len() == 4,
        opcode => opcode.starts_with('v'),
    };
    if !has_notes {
        return Cow::Borrowed(mnemonic);
    }
    let notes: Vec<_> = operands.iter().map(note).collect();
    Cow::Owned(format!("{mnemonic} {}", notes.join(",")))
}

fn note(operand: &Operand) -> String {
    match operand {
        Operand::Minus(operand) => format!("-{}", note(operand)),
        Operand::Selected(_, selector) => format!("_.{selector}"),
        _ => "_".into(),
    }
}

/// What a name says of one operand.
#[derive(Clone, Copy, Debug, Default)]
pub struct Note<'a> {
    pub negated: bool,
    /// Without the dot, and empty if there is none.
    pub selector: &'a str,
}

impl Note<'_> {
    pub fn facts(self) -> Facts {
        let has = |fact| self.selector.split('.').any(|word| word == fact);
        Facts { flushed: has("flushed"), unit: has("unit") }
    }
}

/// A name that is being read.
pub struct Name<'a> {
    pub opcode: &'a str,
    /// The destination's first. There may be none.
    pub notes: SmallVec<[Note<'a>; 4]>,
    mnemonic: &'a str,
    /// The words that have not been taken.
    words: SmallVec<[&'a str; 8]>,
}

impl<'a> Name<'a> {
    pub fn new(name: &'a str) -> Name<'a> {
        let (mnemonic, notes) = name.split_once(' ').unwrap_or((name, ""));
        let mut words = mnemonic.split('.');
        let note = |text: &'a str| Note {
            negated: text.starts_with('-'),
            selector: text.split_once('.').map_or("", |(_, selector)| selector),
        };
        Name {
            opcode: words.next().unwrap_or_default(),
            notes: notes.split_terminator(',').map(note).collect(),
            mnemonic,
            words: words.collect(),
        }
    }

    /// Takes the first word that `read` accepts.
    pub fn take<T>(&mut self, read: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let found = |(index, word): (usize, &&'a str)| Some((index, read(word)?));
        let (index, value) = self.words.iter().enumerate().find_map(found)?;
        self.words.remove(index);
        Some(value)
    }

    /// Takes one of the words in a list with spaces between them, if any is there.
    pub fn optional(&mut self, choices: &str) -> Option<&'a str> {
        self.take(|word| choices.split(' ').any(|choice| choice == word).then_some(word))
    }

    /// The same, where one must be there.
    pub fn one_of(&mut self, choices: &str) -> Result<&'a str, Unsupported> {
        self.optional(choices).ok_or_else(|| self.lacks(choices))
    }

    pub fn has(&self, word: &str) -> bool {
        self.words.contains(&word)
    }

    /// Takes a word if it is there.
    pub fn flag(&mut self, word: &str) -> bool {
        self.optional(word).is_some()
    }

    /// Takes the next type, which must be in a list with spaces between them.
    pub fn ty(&mut self, choices: &str) -> Result<Ty, Unsupported> {
        let ty = self.take(|word| Some((word, Ty::parse(word)?)));
        let allowed = ty.filter(|(word, _)| choices.split(' ').any(|choice| choice == *word));
        allowed.map(|(_, ty)| ty).ok_or_else(|| self.lacks(choices))
    }

    /// The same for a list of float types.
    pub fn float(&mut self, choices: &str) -> Result<(Ty, Format), Unsupported> {
        let ty = self.ty(choices)?;
        Ok((ty, ty.format().ok_or_else(|| self.lacks(choices))?))
    }

    /// Whether any type that is left is a float.
    pub fn is_float(&self) -> bool {
        self.words.iter().any(|word| Ty::parse(word).and_then(Ty::format).is_some())
    }

    /// Fails if any word has not been taken.
    pub fn finish(&self) -> Result<(), Unsupported> {
        match self.words.first() {
            Some(word) => Err(self.refuse(&format!("it cannot take `.{word}`"))),
            None => Ok(()),
        }
    }

    pub fn lacks(&self, choices: &str) -> Unsupported {
        let amount = if choices.contains(' ') { "one of " } else { "" };
        self.refuse(&format!("it needs {amount}.{}", choices.replace(' ', " .")))
    }

    pub fn refuse(&self, reason: &str) -> Unsupported {
        Unsupported(format!("`{}` is not supported: {reason}", self.mnemonic))
    }
}
