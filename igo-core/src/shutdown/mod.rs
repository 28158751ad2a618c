//! The shutdown: its timetable, and the sequence that keeps to it.

mod schedule;
mod sequence;

pub(crate) use sequence::drive;
