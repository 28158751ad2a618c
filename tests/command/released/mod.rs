//! Compatibility with the earlier releases, which are built from the repository's history.

mod api;
mod history;
mod migrations;
mod project;
mod promises;
mod queue;
mod reload;

use std::{path::Path, process::Command};

use igo_tests::Process;

pub(crate) use self::history::{EarlierRelease, FIRST, SECOND};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const CURRENT_SPECIMEN: &str = env!("CARGO_BIN_EXE_specimen");

/// Starts the specimen of any release, with reloading on.
fn start_specimen(program: &Path, folder: &Path, variables: &[(&str, &str)]) -> Process {
    let mut command = Command::new(program);
    command.env_clear().current_dir(folder).envs(variables.iter().copied());
    command.envs([
        ("PORT", "0"),
        ("IGO_RELOAD__ENABLED", "true"),
        ("IGO_SHUTDOWN__TIMEOUT", "50s"),
    ]);
    Process::spawn(&mut command)
}
