//! Flattens an initialiser to bytes and relocations.
//!
//! An initialiser may name something that is declared later, so its addresses are left
//! [`Unbound`] until the caller knows every name.

use super::cursor::Cursor;
use super::lexer::{Kind, Token};
use crate::error::Result;
use crate::{Constant, Initializer, Relocation, Space, Symbol, Type, Variable};

/// The addresses in one initialiser, by name.
pub(super) type Unbound<'a> = Vec<Reference<'a>>;

/// A [`Relocation`] whose symbol is not yet known.
pub(super) struct Reference<'a> {
    name: Token<'a>,
    /// What the name means, if that is not what the module says.
    symbol: Option<Symbol>,
    offset: u64,
    size: u8,
    addend: i64,
    generic: bool,
    shift: u8,
}

impl Reference<'_> {
    /// Looks its name up in the scope of its initialiser, before the module is asked.
    pub fn settle(&mut self, find: impl Fn(&str) -> Option<Symbol>) {
        self.symbol = find(self.name.text);
    }
}

struct Flattener<'a> {
    ty: Type,
    bytes: Vec<u8>,
    unbound: Unbound<'a>,
}

impl<'a> Cursor<'a> {
    /// Reads `= value` into a variable, and fills in its outer bound if that is open.
    pub(super) fn initializer(&mut self, variable: &mut Variable) -> Result<Unbound<'a>> {
        let equals = self.take();
        if !matches!(variable.space, Space::Global | Space::Const) {
            let message = format!("a {} variable cannot have an initialiser", variable.space);
            return Err(self.error(equals.position, message));
        }
        if variable.ty.is_opaque() {
            let fields = self.fields()?;
            variable.initializer = Some(Initializer { fields, ..Initializer::default() });
            return Ok(Vec::new());
        }
        let mut flattener = Flattener { ty: variable.ty, bytes: Vec::new(), unbound: Vec::new() };
        let sizes = level_sizes(variable);
        let end = flattener.value(self, &sizes, 0)?;
        if let Some(open @ 0) = variable.dimensions.first_mut() {
            *open = end.div_ceil(sizes[1].max(1));
        }
        let Flattener { bytes, unbound, .. } = flattener;
        variable.initializer = Some(Initializer { bytes, ..Initializer::default() });
        Ok(unbound)
    }

    fn fields(&mut self) -> Result<Vec<(String, String)>> {
        self.expect("{")?;
        self.list_until("}", |cursor| {
            let name = cursor.name()?;
            cursor.count_declaration(name)?;
            cursor.expect("=")?;
            let value = match cursor.eat_kind(Kind::Word) {
                Some(word) => word.text.to_owned(),
                None => cursor.integer()?.to_string(),
            };
            Ok((name.text.to_owned(), value))
        })
    }

    /// Turns the names in a variable's initialiser into its relocations.
    pub(super) fn bind(
        &self,
        variable: &mut Variable,
        unbound: Unbound,
        resolve: impl Fn(&str) -> Option<Symbol>,
    ) -> Result<()> {
        let Some(initializer) = &mut variable.initializer else { return Ok(()) };
        for Reference { name, symbol, offset, size, addend, generic, shift } in unbound {
            let symbol = symbol.or_else(|| resolve(name.text));
            let symbol = symbol.ok_or_else(|| self.reject(name, "is not declared"))?;
            let relocation = Relocation { offset, size, symbol, addend, generic, shift };
            initializer.relocations.push(relocation);
        }
        Ok(())
    }
}

/// The size of what each depth of braces stands for: the whole variable first, a scalar last.
fn level_sizes(variable: &Variable) -> Vec<u64> {
    let vector = Some(u64::from(variable.vector_width)).filter(|&width| width > 1);
    let mut sizes = vec![variable.ty.size()];
    for bound in variable.dimensions.iter().copied().chain(vector).rev() {
        sizes.push(sizes[sizes.len() - 1] * bound);
    }
    sizes.reverse();
    if variable.dimensions.first() == Some(&0) && sizes[1] != 0 {
        sizes[0] = u64::MAX;
    }
    sizes
}

impl<'a> Flattener<'a> {
    /// Reads a scalar or a list that starts at byte `start`, and returns where its values end.
    ///
    /// Those places only bound the lists. The ISA pads a short inner list with zeros, but ptxas
    /// puts each value straight after the last, and so does [`Flattener::scalar`].
    fn value(&mut self, cursor: &mut Cursor<'a>, sizes: &[u64], start: u64) -> Result<u64> {
        let (size, inner) = (sizes[0], &sizes[1..]);
        if inner.is_empty() && !cursor.is_at("{") {
            return self.scalar(cursor).map(|()| start + size);
        }
        cursor.expect("{")?;
        let mut end = start;
        cursor.list_until("}", |cursor| {
            let is_list = cursor.is_at("{") && inner.len() > 1;
            let step = if is_list { inner[0].max(1) } else { self.ty.size() };
            let at = end.next_multiple_of(step);
            if at - start >= size {
                return Err(cursor.error(cursor.token.position, "too many initial values"));
            }
            if is_list {
                cursor.nested(|cursor| self.value(cursor, inner, at))?;
            } else {
                self.scalar(cursor)?;
            }
            end = at.saturating_add(step).min(1 << 62);
            Ok(())
        })?;
        Ok(end)
    }

    fn scalar(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let (first, offset) = (cursor.token, self.bytes.len() as u64);
        cursor.count_initial_bytes(self.ty.size())?;
        let size = self.ty.size() as usize;
        let bits = if first.kind == Kind::Number && cursor.second().text == "(" {
            self.masked(cursor, offset)?
        } else if first.is_name() {
            self.address(cursor, offset, size.min(8) as u8, 0)?
        } else {
            let constant = cursor.constant()?;
            encode(constant, self.ty).ok_or_else(|| {
                cursor.error(cursor.since(first.position), format!("this is not a {}", self.ty))
            })?
        };
        self.bytes.extend(&u128::from(bits).to_le_bytes()[..size]);
        Ok(())
    }

    /// `0xFF00(x)`: one byte of an address or of an integer.
    fn masked(&mut self, cursor: &mut Cursor<'a>, offset: u64) -> Result<u64> {
        let token = cursor.token;
        let mask: u64 = cursor.count()?;
        let shift = (0..64).step_by(8).find(|shift| mask == 0xFF << shift);
        let shift = shift.ok_or_else(|| cursor.reject(token, "does not select one byte"))?;
        cursor.expect("(")?;
        let bits = if cursor.token.is_name() {
            self.address(cursor, offset, 1, shift)?
        } else {
            (cursor.integer()? as u64 & mask) >> shift
        };
        cursor.expect(")").map(|()| bits)
    }

    /// `x+4` or `generic(x)+4`. Returns the zero that holds its place.
    fn address(
        &mut self,
        cursor: &mut Cursor<'a>,
        offset: u64,
        size: u8,
        shift: u8,
    ) -> Result<u64> {
        let mut name = cursor.take();
        let mut addend = 0i64;
        let generic = name.text == "generic" && cursor.eat("(");
        if generic {
            name = cursor.name()?;
            addend = cursor.offset()?;
            cursor.expect(")")?;
        }
        addend = addend.wrapping_add(cursor.offset()?);
        cursor.count_declaration(name)?;
        self.unbound.push(Reference { name, symbol: None, offset, size, addend, generic, shift });
        Ok(0)
    }
}

/// The bits of a constant as an element of type `ty`. ptxas converts a float only to narrow it to
/// 32 bits, and otherwise keeps its bits.
fn encode(constant: Constant, ty: Type) -> Option<u64> {
    use Type::{B8, B16, B32, B64, F32, F64};
    let single = |value: f32| u64::from(value.to_bits());
    Some(match (constant, ty) {
        (Constant::Integer(value), F32) => single(value as f32),
        (Constant::Integer(value), F64) => (value as f64).to_bits(),
        (Constant::Integer(value), _) => value as u64,
        (Constant::F32(bits), F32 | F64 | B8 | B16 | B32 | B64) => bits.into(),
        (Constant::F64(bits), F32 | B32) => single(f64::from_bits(bits) as f32),
        (Constant::F64(bits), F64 | B8 | B16 | B64) => bits,
        _ => return None,
    })
}
