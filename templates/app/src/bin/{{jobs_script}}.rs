//! Lists, shows, retries and cancels durable jobs. `--help` says how.

use std::process::ExitCode;

fn main() -> ExitCode {
    igo_jobs::jobs_script("main")
}
