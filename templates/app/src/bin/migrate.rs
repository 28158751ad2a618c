//! Applies the files in `migrations/`. Two at once take turns.
//!
//! `--status` lists the files, and `--check` says whether the pending ones would block or break the
//! release that is serving.

use std::process::ExitCode;

#[cfg(not(feature = "jobs"))]
use igo_db::migrate_script;
#[cfg(feature = "jobs")]
use igo_jobs::migrate_script;

fn main() -> ExitCode {
    migrate_script("main", "migrations")
}
