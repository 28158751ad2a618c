//! The shutdown: its deadlines, and the sequence of its steps.

mod schedule;
mod sequence;

pub(crate) use sequence::drive;
