//! `igo run --watch`: rebuilding at each change, and reloading the running service.

mod files;
mod service;

use std::{
    ffi::OsString,
    path::PathBuf,
    process::{Command, ExitCode},
    sync::mpsc::{self, Receiver},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use igo_project::Project;

use self::{files::Snapshot, service::Service};
use crate::{
    build::{Binaries, Build, Built},
    group,
    local::{self, Servers},
    say,
    variables::{Purpose, Variables},
};

/// How often the files are compared. A build begins once they have stayed the same for this long.
const POLL: Duration = Duration::from_millis(200);
/// A build begins after this many comparisons even if some file never stops changing.
const MAX_UNSETTLED_POLLS: u32 = 10;

struct Watcher<'a> {
    root: PathBuf,
    build: &'a Build,
    args: &'a [OsString],
    /// The folders in which a change leads to a build.
    folders: Vec<PathBuf>,
    stop_signals: Receiver<i32>,
    /// The service comes before the servers, so that it is dropped before them.
    service: Option<(Service, Launch)>,
    servers: Option<Servers>,
}

/// What a service was started with.
#[derive(PartialEq)]
struct Launch {
    /// A reload passes these on as they are, so a change in them needs a restart.
    variables: Variables,
    /// The program, the settings and the migrations.
    inputs: Snapshot,
}

/// Runs until a stop signal comes, and returns whether the service then stopped cleanly.
pub(crate) fn run(project: &Project, build: &Build, args: &[OsString]) -> Result<ExitCode> {
    let (sender, stop_signals) = mpsc::channel();
    group::handle_signals(move |signal| _ = sender.send(signal))?;
    let (root, folders) = (project.root.clone(), vec![project.root.clone()]);
    Ok(Watcher { root, build, args, folders, stop_signals, service: None, servers: None }.watch())
}

impl Watcher<'_> {
    fn watch(mut self) -> ExitCode {
        let (mut handled, mut latest) = (None, Snapshot::of_sources(&self.root, &self.folders));
        let mut unsettled_polls = 0;
        while self.stop_signals.recv_timeout(POLL).is_err() {
            self.follow_service();
            let now = Snapshot::of_sources(&self.root, &self.folders);
            unsettled_polls =
                if now == latest { 0 } else { (unsettled_polls + 1) % MAX_UNSETTLED_POLLS };
            if unsettled_polls == 0 && handled.as_ref() != Some(&now) {
                handled = Some(now.clone());
                let outcome = self.update();
                if group::is_stopping() {
                    // The signal is on its way here, and must not count again as a second one.
                    let _first = self.stop_signals.recv_timeout(POLL);
                    break;
                }
                outcome.unwrap_or_else(|error| self.report(&error));
            }
            latest = now;
        }
        let code = self.service.take().map(|(service, _)| service.stop(&self.stop_signals));
        self.servers.into_iter().for_each(Servers::stop);
        code.map_or(ExitCode::SUCCESS, ExitCode::from)
    }

    /// Builds the service, and then starts, reloads or restarts it if anything that it reads has changed.
    fn update(&mut self) -> Result<()> {
        let project = Project::at(&self.root)?.context("Cargo.toml no longer depends on igo")?;
        let outside = Binaries::of(&project)?.path_dependencies.into_iter();
        self.folders.truncate(1);
        self.folders.extend(outside.filter(|folder| !folder.starts_with(&self.root)));

        let built = self.build.service(&project)?;
        let (variables, servers) = self.prepare(&project, &built)?;
        let inputs = Snapshot::of_inputs(&self.root, &built.program, &variables);
        let launch = Launch { variables, inputs };
        match &mut self.service {
            Some((_, running)) if *running == launch => return Ok(()),
            Some((service, running)) if running.variables == launch.variables => {
                service.reload();
                *running = launch;
                return Ok(());
            }
            _ => {}
        }
        if let Some((service, _)) = self.service.take() {
            say::status("Restarting", "the service, because its variables have changed");
            service.stop(&self.stop_signals);
            ensure!(!group::is_stopping(), "the restart was interrupted");
        }
        servers.announce();
        self.servers = Some(servers);
        let mut command = Command::new(&built.program);
        launch.variables.apply(command.args(self.args).current_dir(&self.root));
        self.service = Some((Service::start(command)?, launch));
        say::status("Watching", "for changes. Press Ctrl-C to stop");
        Ok(())
    }

    fn prepare(&self, project: &Project, built: &Built) -> Result<(Variables, Servers)> {
        let mut variables = Variables::of(&self.root, Purpose::Development)?;
        let pools = self.build.pools(project)?;
        let servers = Servers::start(project, &pools, Purpose::Development, &mut variables)?;
        local::migrate_at_start(project, &mut variables)?;
        variables.set("IGO_RELOAD__ENABLED", "true");
        // Otherwise a browser's idle connection would get one more answer from the old build.
        if !built.has_first_release && !variables.settings(&self.root)?.is_set("reload.linger") {
            variables.set("IGO_RELOAD__LINGER", "0s");
        }
        Ok((variables, servers))
    }

    fn follow_service(&mut self) {
        if let Some(code) = self.service.as_mut().and_then(|(service, _)| service.poll()) {
            self.service = None;
            say::warning(format_args!(
                "the service has exited with code {code}. It starts again at the next change"
            ));
        }
    }

    fn report(&self, error: &anyhow::Error) {
        say::error(format_args!("{error:#}"));
        match self.service {
            Some(_) => say::status("Waiting", "for a change. The previous build is still serving"),
            None => say::status("Waiting", "for a change"),
        }
    }
}
