//! The `igo` command.

mod command;
mod compat;
mod digest;
mod drill;
mod launch;
mod local;
mod say;
mod scaffold;
mod watch;

use std::process::ExitCode;

use clap::Parser;

use crate::command::Igo;

fn main() -> ExitCode {
    Igo::parse().run().unwrap_or_else(|error| {
        say::error(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}
