//! `igo run`.

use std::{ffi::OsString, process::ExitCode};

use anyhow::Result;
use clap::Args;
use igo_project::{Project, plain};

use crate::{
    launch::{
        build::Build,
        variables::{Purpose, Variables},
    },
    local::{self, Servers},
    say, watch,
};

#[derive(Args)]
pub(crate) struct Run {
    #[command(flatten)]
    build: Build,
    /// Rebuild when a file changes, and swap the new build in without failing a request
    #[arg(long, short)]
    watch: bool,
    /// Arguments for the service
    #[arg(last = true)]
    args: Vec<OsString>,
}

impl Run {
    pub(crate) fn run(self, project: &Project) -> Result<ExitCode> {
        if self.watch {
            return watch::run(project, &self.build, &self.args);
        }
        let mut variables = Variables::of(&project.root, Purpose::Development)?;
        let built = self.build.service(project)?;
        let pools = self.build.pools(project)?;
        let servers = Servers::start(project, &pools, Purpose::Development, &mut variables)?;
        servers.announce();
        local::migrate_at_start(project, &mut variables)?;
        for advice in built.advice_on_features(project, &variables) {
            say::warning(plain(&advice));
        }
        let mut service = variables.command(&built.program, &project.root);
        Err(servers.exec(service.args(&self.args)))
    }
}
