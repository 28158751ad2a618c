//! What igo's own crates share, and no plugin needs. It may change in any release.

pub use crate::{
    locks::{Attempt, LockRetries},
    migrate::Installer,
    migrate_script::migrate_script_with,
};
