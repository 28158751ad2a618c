//! A script: `igo exec stats`. It has the app's resources, and opens no port.

use std::process::ExitCode;

use {{crate_name}}::{assemble, stats::Stats};

fn main() -> ExitCode {
    igo_core::App::exec(assemble, async |state| {
        println!("{:?}", Stats::read(&state).await?);
        Ok(())
    })
}
