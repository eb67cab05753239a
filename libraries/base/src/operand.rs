//! What work is given: it claims memory at the call, and is bound to that memory as it runs.

use rouge_host::{Access, Memory, Region, Result, Status};
use smallvec::SmallVec;

use crate::host::host;
use crate::matrix::{Matrix, Pointer, Spacing};
use crate::types::{Type, Value};
use crate::view::View;

/// The memory of all of a call's operands.
pub struct Claims {
    /// The size of the batch.
    pub(crate) count: usize,
    pub(crate) regions: SmallVec<[Region; 4]>,
    pub(crate) has_host_operand: bool,
}

/// One member of a batch, in a run whose regions the host has checked.
#[derive(Clone, Copy)]
pub struct Member<'run> {
    pub(crate) index: usize,
    pub(crate) regions: &'run [Region],
    pub(crate) memory: &'run dyn Memory,
}

pub trait Operand: Send + Sync + 'static {
    /// What the work's closure gets.
    type Bound<'run>;

    fn claim(&mut self, claims: &mut Claims) -> Result;

    fn bind<'run>(&'run self, member: Member<'run>) -> Result<Self::Bound<'run>>;
}

/// A matrix, and what is done with it. It is bound as a [`View`].
#[derive(Clone, Copy)]
pub struct Use {
    matrix: Matrix,
    access: Access,
    /// Its place among the claims, if it has device memory.
    region: Option<usize>,
}

impl Matrix {
    pub fn to(self, access: Access) -> Use {
        Use { matrix: self, access, region: None }
    }

    pub fn read(self) -> Use {
        self.to(Access::Read)
    }

    pub fn peek(self) -> Use {
        self.to(Access::Peek)
    }

    pub fn write(self) -> Use {
        self.to(Access::Write)
    }

    pub fn update(self) -> Use {
        self.to(Access::Update)
    }

    /// As the `C` of `beta * C`, which is not read if `beta` is zero.
    pub fn scaled_by(self, beta: Coefficient) -> Use {
        if beta.known().is_some_and(|it| it != Value::ZERO) { self.update() } else { self.write() }
    }

    /// As the `A` of `alpha * A`, which is not read if `alpha` is zero.
    pub fn factor_of(self, alpha: Coefficient) -> Use {
        if alpha.known().is_some_and(|it| it != Value::ZERO) { self.read() } else { self.peek() }
    }
}

impl Pointer {
    /// Fails if it is null. `what` names it in the error.
    pub fn required(self, what: &str) -> Result<Pointer> {
        let null = || Status::InvalidValue.because(format_args!("the {what} is null"));
        self.non_null().ok_or_else(|| null().at(self.argument))
    }

    /// Fails unless the host can follow it.
    pub fn check_on_host(self) -> Result {
        let Pointer { address, argument, .. } = self;
        let refuse = |cause: &str| Err(Status::InvalidValue.because(cause).at(argument));
        match address {
            0 => refuse("the pointer is null"),
            _ if host()?.is_device_memory(address) => {
                refuse("it must point to the host's memory, not the device's")
            }
            _ => Ok(()),
        }
    }

    /// The number that it leads to in the host's memory.
    pub fn load(self, ty: Type) -> Result<Value> {
        self.check_on_host()?;
        // SAFETY: the function's contract has the program point to one.
        Ok(unsafe { ty.load(self.address as *const u8) })
    }
}

impl Operand for Use {
    type Bound<'run> = View<'run>;

    fn claim(&mut self, claims: &mut Claims) -> Result {
        let Matrix { pointer, spacing, .. } = self.matrix;
        if self.matrix.is_empty() {
            return Ok(());
        }
        if pointer.on_host {
            claims.has_host_operand = true;
            return pointer.check_on_host();
        }
        self.region = Some(claims.regions.len());
        claims.regions.push(match spacing {
            Spacing::Stride(stride) => {
                self.matrix.region(pointer.address, (claims.count, stride), self.access)
            }
            Spacing::Pointers => {
                pointer.array(Type::U64, claims.count).region(pointer.address, (1, 0), Access::Read)
            }
        });
        Ok(())
    }

    fn bind<'run>(&'run self, member: Member<'run>) -> Result<View<'run>> {
        let Use { matrix, access, region } = self;
        let first =
            matrix.pointer.address.wrapping_add(region.map_or(0, |at| member.regions[at].bias));
        let lowest = match matrix.spacing {
            _ if matrix.is_empty() => 0,
            Spacing::Stride(stride) => first.wrapping_add_signed(
                (member.index as isize * stride * matrix.ty.size() as isize) as i64,
            ),
            Spacing::Pointers => {
                // SAFETY: the host has checked the array.
                let address = unsafe { (first as *const u64).add(member.index).read() };
                let mut region = matrix.region(address, (1, 0), *access);
                member.memory.follow(&mut region)?;
                address.wrapping_add(region.bias)
            }
        };
        // SAFETY: the host has checked the memory, and keeps it while the work runs. If it is the
        // program's own, the call waits, or the program keeps it for its graph.
        Ok(unsafe { View::new(lowest, matrix) })
    }
}

/// A number such as `alpha`. It is bound as a [`Value`].
#[derive(Clone, Copy)]
pub enum Coefficient {
    Known(Value),
    OnDevice(Use),
}

impl Coefficient {
    /// One that the work reads when it runs.
    pub fn on_device(pointer: Pointer, ty: Type) -> Coefficient {
        Coefficient::OnDevice(pointer.matrix(ty, 1, 1, 1).read())
    }

    pub fn known(self) -> Option<Value> {
        if let Coefficient::Known(value) = self { Some(value) } else { None }
    }
}

impl Operand for Coefficient {
    type Bound<'run> = Value;

    fn claim(&mut self, claims: &mut Claims) -> Result {
        if let Coefficient::OnDevice(number) = self { number.claim(claims) } else { Ok(()) }
    }

    fn bind(&self, member: Member) -> Result<Value> {
        match self {
            Coefficient::Known(value) => Ok(*value),
            Coefficient::OnDevice(number) => Ok(number.bind(member)?.get(0, 0)),
        }
    }
}

impl<O: Operand> Operand for Option<O> {
    type Bound<'run> = Option<O::Bound<'run>>;

    fn claim(&mut self, claims: &mut Claims) -> Result {
        self.iter_mut().try_for_each(|operand| operand.claim(claims))
    }

    fn bind<'run>(&'run self, member: Member<'run>) -> Result<Self::Bound<'run>> {
        self.as_ref().map(|operand| operand.bind(member)).transpose()
    }
}

impl<O: Operand> Operand for Vec<O> {
    type Bound<'run> = Vec<O::Bound<'run>>;

    fn claim(&mut self, claims: &mut Claims) -> Result {
        self.iter_mut().try_for_each(|operand| operand.claim(claims))
    }

    fn bind<'run>(&'run self, member: Member<'run>) -> Result<Self::Bound<'run>> {
        self.iter().map(|operand| operand.bind(member)).collect()
    }
}

/// Implements [`Operand`] for tuples of every length up to as many as are listed.
macro_rules! tuples {
    () => {};
    ($First:ident $($O:ident)*) => {
        tuples!($($O)*);

        #[allow(non_snake_case)]
        impl<$First: Operand, $($O: Operand),*> Operand for ($First, $($O),*) {
            type Bound<'run> = ($First::Bound<'run>, $($O::Bound<'run>),*);

            fn claim(&mut self, claims: &mut Claims) -> Result {
                let ($First, $($O),*) = self;
                $First.claim(claims)?;
                $($O.claim(claims)?;)*
                Ok(())
            }

            fn bind<'run>(&'run self, member: Member<'run>) -> Result<Self::Bound<'run>> {
                let ($First, $($O),*) = self;
                Ok(($First.bind(member)?, $($O.bind(member)?),*))
            }
        }
    };
}

tuples!(A B C D E F G H);
