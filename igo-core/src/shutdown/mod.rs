//! The shutdown: its settings, its deadlines, the sequence of its steps, and what can fail in it.

mod failure;
mod policy;
mod schedule;
mod sequence;

pub use failure::{Failure, FailureKind};
pub(crate) use policy::{Policy, SecondSignal};
pub(crate) use sequence::drive;
