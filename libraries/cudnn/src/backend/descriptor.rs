//! A descriptor of the backend API: a kind, and arrays of attributes that are known by number.

use std::collections::BTreeMap;
use std::sync::Arc;

use rouge_base::{Error, Result, Status};

/// Some `cudnnBackendAttributeType_t`s.
pub const INT64: i32 = 3;
const FLOAT: i32 = 4;
const DOUBLE: i32 = 5;
pub const NOTE: i32 = 11;
pub const DESCRIPTOR: i32 = 15;

/// The size of an element of an attribute. Most types are enums.
pub fn size_of_type(ty: i32) -> usize {
    match ty {
        2 | 24 => 1,
        0 | INT64 | DOUBLE | 6 | DESCRIPTOR => 8,
        26 => 16,
        _ => 4,
    }
}

/// For the kinds of descriptors that are looked into: the hundred that their attributes are in, and
/// those that must be set.
const KINDS: [(i32, i32, &[i32]); 8] = [
    (0, 0, &[0, 1]),
    (1, 1, &[100, 102, 103, 104, 105, 106]),
    (2, 13, &[1300, 1301]),
    (4, 2, &[201]),
    (5, 4, &[401]),
    (15, 8, &[801]),
    (16, 10, &[1000, 1001]),
    (17, 9, &[900, 901, 902, 903, 906]),
];

/// The type of an attribute, for those whose elements are read as one type alone.
fn type_of(name: i32) -> Option<i32> {
    match name {
        102..=106 | 900 | 902 | 903 | 906 | 1000 | 1301 => Some(INT64),
        201 | 202 | 300 | 401 | 801 | 1300 => Some(DESCRIPTOR),
        _ => None,
    }
}

#[derive(Clone)]
pub enum Attribute {
    Numbers {
        ty: i32,
        bytes: Vec<u8>,
    },
    /// Copies of finalised ones, which the program may since have destroyed.
    Descriptors(Vec<Arc<Descriptor>>),
}

#[derive(Clone, Default)]
pub struct Descriptor {
    /// A `cudnnBackendDescriptorType_t`.
    pub kind: i32,
    pub is_final: bool,
    pub attributes: BTreeMap<i32, Attribute>,
}

impl Descriptor {
    pub fn of(kind: i32) -> Descriptor {
        Descriptor { kind, ..Descriptor::default() }
    }

    pub fn check_attribute(&self, name: i32, ty: i32) -> Result {
        const WRONG_TYPE: Status = Status::Own(2010);
        let own = self.kind;
        let is_its =
            KINDS.iter().all(|&(kind, hundred, _)| kind != own || name.div_euclid(100) == hundred);
        Status::InvalidValue
            .unless(is_its, format_args!("a descriptor of type {own} has no attribute {name}"))?;
        WRONG_TYPE.unless(
            type_of(name).is_none_or(|it| it == ty),
            format_args!("the attribute {name} is of another type"),
        )
    }

    pub fn check_complete(&self) -> Result {
        let mut needed = KINDS.iter().filter(|it| it.0 == self.kind).flat_map(|it| it.2);
        needed
            .find(|it| !self.attributes.contains_key(it))
            .map_or(Ok(()), |&it| Err(self.missing(it)))
    }

    pub fn set_integers(&mut self, name: i32, ty: i32, values: &[i64]) {
        let bytes =
            values.iter().flat_map(|it| it.to_le_bytes().into_iter().take(size_of_type(ty)));
        self.attributes.insert(name, Attribute::Numbers { ty, bytes: bytes.collect() });
    }

    pub fn set_children(&mut self, name: i32, children: impl IntoIterator<Item = Descriptor>) {
        let children = children.into_iter().map(Arc::new).collect();
        self.attributes.insert(name, Attribute::Descriptors(children));
    }

    fn missing(&self, name: i32) -> Error {
        let kind = self.kind;
        Status::InvalidValue
            .because(format_args!("a descriptor of type {kind} lacks the attribute {name}"))
    }

    /// There are none if it has not been set.
    pub fn integers(&self, name: i32) -> Vec<i64> {
        let Some(Attribute::Numbers { ty, bytes }) = self.attributes.get(&name) else {
            return Vec::new();
        };
        let integer = |it: &[u8]| it.iter().rfold(0, |high, &byte| high << 8 | i64::from(byte));
        bytes.chunks(size_of_type(*ty)).map(integer).collect()
    }

    pub fn integer(&self, name: i32) -> Result<i64> {
        self.integers(name).first().copied().ok_or_else(|| self.missing(name))
    }

    pub fn real(&self, name: i32, default: f64) -> f64 {
        match (self.attributes.get(&name), self.integer(name)) {
            (Some(Attribute::Numbers { ty: FLOAT, .. }), Ok(bits)) => {
                f32::from_bits(bits as u32).into()
            }
            (Some(Attribute::Numbers { ty: DOUBLE, .. }), Ok(bits)) => f64::from_bits(bits as u64),
            _ => default,
        }
    }

    pub fn children(&self, name: i32) -> &[Arc<Descriptor>] {
        match self.attributes.get(&name) {
            Some(Attribute::Descriptors(children)) => children,
            _ => &[],
        }
    }

    pub fn child(&self, name: i32) -> Result<&Descriptor> {
        self.children(name).first().map(|it| &**it).ok_or_else(|| self.missing(name))
    }
}
