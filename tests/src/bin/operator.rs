//! The two scripts of an app with durable jobs. With `OPERATOR_MIGRATES` it is the one that migrates.

use std::{env, process::ExitCode};

fn main() -> ExitCode {
    match env::var_os("OPERATOR_MIGRATES") {
        Some(folder) => igo_jobs::migrate_script("main", folder),
        None => igo_jobs::jobs_script("main"),
    }
}
