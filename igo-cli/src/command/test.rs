//! `igo test`.

use std::{
    env,
    ffi::OsString,
    process::{ExitCode, Stdio},
};

use anyhow::{Context, Result};
use clap::Args;
use igo_project::Project;

use crate::{
    launch::{
        build::Build,
        group::Group,
        variables::{Purpose, Variables},
    },
    local::{self, Servers},
};

#[derive(Args)]
pub(crate) struct Test {
    #[command(flatten)]
    build: Build,
    /// Passed to `cargo test`
    #[arg(allow_hyphen_values = true, value_name = "CARGO_ARGS")]
    args: Vec<OsString>,
}

impl Test {
    pub(crate) fn run(mut self, project: &Project) -> Result<ExitCode> {
        // clap consumes a leading `--`, but Cargo needs it, so put it back.
        if !self.args.contains(&"--".into()) && env::args_os().any(|word| word == "--") {
            self.args.insert(0, "--".into());
        }
        let mut variables = Variables::of(&project.root, Purpose::Test)?;
        let pools = self.build.pools(project)?;
        let servers = Servers::start(project, &pools, Purpose::Test, &mut variables)?;
        servers.announce();
        local::migrate_at_start(project, &mut variables)?;
        let mut test = self.build.command("test");
        variables.apply(test.args(&self.args).current_dir(&project.root).stdin(Stdio::null()));
        let status = Group::spawn(&mut test).context("cannot run cargo")?.wait()?;
        Ok(status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
    }
}
