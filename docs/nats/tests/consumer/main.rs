//! The consumer against a real server. Its `ack_wait` is a day, so a message that is neither
//! acknowledged nor handed back never comes again.

mod broker;
mod deploys;
mod embedded;

/// How many messages a replica handles at a time, and asks for in one pull.
const CONCURRENCY: u32 = 8;
