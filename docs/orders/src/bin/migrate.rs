//! Applies the files in `migrations/`, or lists them with `--status`. Two at once take turns.

use std::process::ExitCode;

fn main() -> ExitCode {
    igo_jobs::migrate_script("main", "migrations")
}
