//! Why a kernel stopped early.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: FaultKind,
    /// The cause, in one line.
    pub message: String,
}

impl Fault {
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Fault {
        Fault { kind, message: message.into() }
    }
}

/// The kinds of fault that CUDA has different error codes for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// `trap`.
    Trap,
    /// An `assert` failed, and [`Host::report_assertion`](crate::Host::report_assertion) has been
    /// told.
    Assert,
    /// Threads wait for each other. A GPU would hang.
    Deadlock,
    StackOverflow,
    /// A call through a pointer that is no function of that type.
    BadCall,
    IllegalAddress,
    MisalignedAddress,
    /// An access lies outside its window.
    OutOfBounds,
    /// An operand breaks a rule of the ISA, as a barrier numbered 16 does.
    IllegalInstruction,
    /// The host has no memory for the block.
    OutOfMemory,
    /// The kernel asked for something that Rouge does not have.
    Unsupported,
    /// A bug in Rouge.
    Internal,
}
