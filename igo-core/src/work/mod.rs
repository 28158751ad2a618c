//! Work in flight: the ledger that counts it, and the ways to add to it.

mod in_flight;
mod ledger;
mod periodic;
mod queue;
mod span;
mod tracker;
mod worker;

pub use in_flight::{Blockers, InFlight};
pub(crate) use ledger::{Ledger, Ticket};
pub use queue::Queue;
pub use tracker::{Refused, Tracker, Work};
pub use worker::{Stop, stop_early};
