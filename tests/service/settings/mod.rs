//! Settings as a whole process reads them, and their declarations.

mod declarations;
mod local_servers;
mod mistakes;
mod sources;

use std::process::Command;

use igo_tests::Process;
use tempfile::TempDir;

fn command(program: &str, folder: &TempDir) -> Command {
    let mut command = Command::new(program);
    command.env_clear().current_dir(folder).env("PORT", "0");
    command
}

fn log_of_a_run(specimen: &mut Command) -> String {
    let mut app = Process::spawn(specimen);
    app.wait_for("ready pid=");
    app.stop()
}
