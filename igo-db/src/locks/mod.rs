//! Changes a schema without holding up the release that is serving.
//!
//! A statement that waits for a lock makes every later query on that table wait too. So a change
//! waits briefly, gives up, pauses for longer than it waited, and tries again.

mod attempt;
mod retries;
mod watcher;

pub use attempt::Attempt;
pub use retries::LockRetries;
