//! `igo drill --from REV`: rehearses the deploy from that revision to the working tree.
//!
//! [`release`] builds the two releases, [`play`] takes them through the phases, and [`findings`]
//! judges what was [`observed`].

mod database;
mod findings;
mod jobs;
mod migrate;
mod observed;
mod play;
mod release;

use std::{fs::File, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::Args;
use igo_project::{Feature, Project};
use indicatif::ProgressBar;

use self::{
    database::Database,
    play::{Cast, Play},
    release::Programs,
};
use super::{
    balancer::Release,
    outcome::Report,
    plan::{Plan, parse_time},
    subject::Subject,
};
use crate::{
    launch::{
        build::Build,
        revision::Revision,
        variables::{Purpose, Variables},
    },
    local::TemporaryServers,
    say,
};

#[derive(Args)]
#[group(id = "deploy")]
pub(super) struct Options {
    /// Rehearse the whole deploy from this git revision to the working tree: the migration, both
    /// releases side by side, and a rollback
    #[arg(long, value_name = "REV")]
    pub(super) from: Option<String>,
    /// SQL to load into the old release's database
    #[arg(long, value_name = "FILE", requires = "from")]
    data: Option<PathBuf>,
    /// How much slower than the slowest one before the deploy a request may be
    #[arg(long, default_value = "2s", value_parser = parse_time, value_name = "TIME", requires = "from")]
    max_stall: Duration,
    /// Leave the rollback out
    #[arg(long, requires = "from")]
    no_rollback: bool,
}

/// Two releases that have been built.
pub(super) struct Deploy<'a> {
    options: &'a Options,
    project: &'a Project,
    revision: Revision,
    /// Both releases get the working tree's `.env`, since git does not have one.
    variables: Variables,
    old: Programs,
    new: Programs,
}

impl<'a> Deploy<'a> {
    pub(super) fn build(
        project: &'a Project,
        revision: &str,
        build: &Build,
        options: &'a Options,
    ) -> Result<Self> {
        if let Some(file) = &options.data {
            File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
        }
        let variables = Variables::of(&project.root, Purpose::Drill)?;
        let revision = Revision::check_out(project, revision)?;
        ensure!(
            options.data.is_none() || build.pools(&revision.project)?.contains(&Feature::Db),
            "--data needs a database, and {} has none",
            revision.id
        );
        say::status("Building", "the new release, from the working tree");
        let new = Programs::build(project, build).context("cannot build the new release")?;
        say::status("Building", format_args!("the old release, from {}", revision.id));
        let old = Programs::build(&revision.project, &revision.build(build));
        let old = old.context("cannot build the old release")?;
        Ok(Self { options, project, revision, variables, old, new })
    }

    pub(super) fn phase_count(&self) -> u64 {
        if self.options.no_rollback { 4 } else { 5 }
    }

    /// Plays the deploy once, on servers of its own.
    pub(super) fn rehearse(
        &self,
        plan_for: impl Fn(&Subject) -> Result<Arc<Plan>>,
        progress: impl FnOnce() -> Result<ProgressBar>,
    ) -> Result<Report> {
        let servers =
            TemporaryServers::start(self.project, &[&*self.old.pools, &*self.new.pools].concat())?;
        servers.announce();
        let old_project = &self.revision.project;
        let role = |programs: &Programs, project, release, variables| {
            programs.role(project, release, variables, &servers, &plan_for)
        };
        let with_new_settings =
            release::with_settings_of(self.project, old_project, self.variables.clone())?;
        let cast = Cast {
            old: role(&self.old, old_project, Release::Old, self.variables.clone())?,
            new: role(&self.new, self.project, Release::New, self.variables.clone())?,
            rolled_back: role(&self.old, old_project, Release::Old, with_new_settings)?,
        };
        let database = Database::on(&servers)?;

        // The clients have the runtime's one thread, so that this one is free to block.
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_all().build()?;
        let play = Play::run(&cast, database.as_ref(), self.options, progress()?);
        let observed = runtime.block_on(play)?;
        Ok(findings::report(observed, &cast.old.plan, self.options.max_stall, &self.revision.id))
    }
}
