//! Durable jobs, on a real PostgreSQL.
//!
//! A test runs its replicas either in this process, on a [`queue::Queue`], or as processes, in a
//! [`fleet::Fleet`].

mod chaos;
mod claiming;
mod cron;
mod draining;
mod enqueue;
mod failures;
mod keys;
mod observing;
mod outages;
mod recovery;
mod scripts;
mod starting;

mod fleet;
mod queue;
mod step;
