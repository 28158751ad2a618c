//! Applies the files in `migrations/`, or lists them with `--status`. Two at once take turns.

use std::process::ExitCode;

#[cfg(not(feature = "jobs"))]
use igo_db::migrate_script;
#[cfg(feature = "jobs")]
use igo_jobs::migrate_script;

fn main() -> ExitCode {
    migrate_script("main", "migrations")
}
