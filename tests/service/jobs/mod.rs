//! Durable jobs, on a real PostgreSQL.
//!
//! A test runs its replicas either in this process, on a [`queue::Queue`], or as processes, in a
//! [`fleet::Fleet`].

mod batches;
mod chaos;
mod checkpoints;
mod claim_cost;
mod claiming;
mod cron;
mod draining;
mod enqueue;
mod exactly_once;
mod failures;
mod keys;
mod limits;
mod observing;
mod outages;
mod recovery;
mod rights;
mod scripts;
mod serial_queues;
mod stalls;
mod starting;
mod steering;
mod test_helpers;
mod upgrading;

mod fleet;
mod queue;
mod step;
mod tally;
