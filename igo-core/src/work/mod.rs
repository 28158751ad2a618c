//! Background work: the ways to add to the count of work in flight.

mod periodic;
mod queue;
mod span;
mod tracker;
mod worker;

pub use queue::Queue;
pub use tracker::{Refused, Tracker, Work};
pub use worker::Stop;
