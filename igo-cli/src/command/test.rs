//! `igo test`.

use std::{
    env,
    ffi::OsString,
    process::{ExitCode, Stdio},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use igo_project::Project;

use crate::{
    launch::{
        build::Build,
        group::Group,
        revision::Revision,
        variables::{Purpose, Variables},
    },
    local::{self, Servers, TemporaryServers},
    say,
};

#[derive(Args)]
pub(crate) struct Test {
    /// Run the tests of this git revision, on the working tree's migrations
    #[arg(long, value_name = "REV")]
    from: Option<String>,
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
        if let Some(revision) = &self.from {
            return self.run_from(revision, project);
        }
        let mut variables = Variables::of(&project.root, Purpose::Test)?;
        let pools = self.build.pools(project)?;
        let servers = Servers::start(project, &pools, Purpose::Test, &mut variables)?;
        servers.announce();
        local::migrate_at_start(project, &mut variables)?;
        self.cargo_test(&self.build, project, &variables)
    }

    fn run_from(&self, revision: &str, current: &Project) -> Result<ExitCode> {
        const KEY: &str = "db.main.migrate_on_start";
        let old = Revision::check_out(current, revision)?;
        let mut variables =
            Variables::for_release(&current.root, &old.project.root, Purpose::Test)?;
        let folder = match variables.settings(&current.root)?.get(KEY) {
            "" => current.root.join("migrations"),
            named => current.root.join(named),
        };
        ensure!(folder.is_dir(), "--from needs migrations, and there is no {}", folder.display());
        let servers = TemporaryServers::start(current, &self.build.pools(&old.project)?)?;
        servers.announce();
        servers.pass_to(&old.project, &mut variables, "igo-test")?;
        variables.force(KEY, folder);
        say::status("Testing", format_args!("{} on the working tree's migrations", old.id));
        self.cargo_test(&old.build(&self.build), &old.project, &variables)
    }

    fn cargo_test(
        &self,
        build: &Build,
        project: &Project,
        variables: &Variables,
    ) -> Result<ExitCode> {
        let mut test = build.command("test");
        variables.apply(test.args(&self.args).current_dir(&project.root).stdin(Stdio::null()));
        let status = Group::spawn(&mut test).context("cannot run cargo")?.wait()?;
        Ok(status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
    }
}
