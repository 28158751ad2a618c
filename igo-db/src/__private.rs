//! What igo's own crates share, and no plugin needs. It may change in any release.

use igo_core::__private::PoolInternals;

use crate::Db;
pub use crate::{
    executor::on_commit,
    locks::{Attempt, LockRetries},
    migrate::Installer,
    migrate_script::migrate_script_with,
    unprepared::query_unprepared,
};

/// Returns another pool for the database of `db`. It is no plugin, so dropping it closes it.
pub fn temporary_pool(db: &Db) -> Db {
    db.on_same_database()
}

/// Replaces every connection of a side pool, and logs `reason`. It leaves the app's own pools alone.
pub fn retire_side_pool(db: &Db, reason: &str) {
    if db.pool.manager().is_side_pool {
        db.pool.retire_connections(reason);
    }
}
