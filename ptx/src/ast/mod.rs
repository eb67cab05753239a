//! The syntax tree. Things refer to each other by typed ids, which index a [`Module`] or a
//! [`Body`]: `module[function]`, `body[register]`.

/// Declares ids, and lets each index one table of `$owner`.
macro_rules! index_by {
    ($owner:ident { $($id:ident => $table:ident: $item:ty,)* }) => {$(
        #[doc = concat!("An index into [`", stringify!($owner), "::", stringify!($table), "`].")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $id(pub u32);

        impl $id {
            /// The id of the item at `index`.
            pub fn new(index: usize) -> Self {
                Self(index as u32)
            }

            /// The position in the table.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl std::ops::Index<$id> for $owner {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$table[id.index()]
            }
        }
    )*};
}

mod body;
mod function;
mod module;
mod types;
mod variable;

pub use body::*;
pub use function::*;
pub use module::*;
pub use types::*;
pub use variable::*;
