//! The shutdown: its settings, its timetable, its steps and the record of them.

mod event;
mod journal;
mod policy;
mod report;
mod schedule;
mod sequence;
mod step;

pub use event::{Cause, Event, Phase};
pub use journal::Events;
pub(crate) use journal::Journal;
pub(crate) use policy::{Policy, SecondSignal};
pub use report::Report;
pub(crate) use sequence::drive;
pub(crate) use step::{Step, Steps};
