//! Background work: the count of it, and the ways to add to that count.

mod ledger;
mod periodic;
mod queue;
mod tracker;
mod worker;

pub(crate) use ledger::{Ledger, Ticket};
pub use queue::Queue;
pub use tracker::{Refused, Tracker, Work};
pub use worker::Stop;
pub(crate) use worker::unless;
