//! `igo run --watch`: rebuilding at each change, and reloading the running service.

mod files;
mod log;
mod service;

use std::{
    collections::BTreeSet,
    ffi::OsString,
    path::PathBuf,
    process::ExitCode,
    sync::mpsc::{self, Receiver},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use igo_project::{Project, plain};

use self::{files::Snapshot, service::Service};
use crate::{
    compat,
    launch::{
        build::{Binaries, Build, Built},
        group,
        variables::{Purpose, Variables},
    },
    local::{self, Servers},
    say,
};

/// How often the files are compared. A build begins once they have stayed the same for this long.
const POLL: Duration = Duration::from_millis(200);
/// A build begins after this many comparisons even if some file never stops changing.
const MAX_UNSETTLED_POLLS: u32 = 10;

struct Watcher<'a> {
    root: PathBuf,
    build: &'a Build,
    args: &'a [OsString],
    /// The folders and files in which a change leads to a build.
    folders: Vec<PathBuf>,
    stop_signals: Receiver<i32>,
    /// This comes before the servers, so that the service is dropped before them.
    running: Option<Running>,
    servers: Option<Servers>,
    /// The advice that has been given, so that no build repeats it.
    advice_given: BTreeSet<String>,
}

struct Running {
    service: Service,
    launch: Launch,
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
    group::handle_signals(move |signal| {
        // Nobody listens once the watcher has returned.
        let _ = sender.send(signal);
    })?;
    let watcher = Watcher {
        root: project.root.clone(),
        build,
        args,
        folders: vec![project.root.clone()],
        stop_signals,
        running: None,
        servers: None,
        advice_given: BTreeSet::new(),
    };
    Ok(watcher.watch())
}

impl Watcher<'_> {
    fn watch(mut self) -> ExitCode {
        let mut handled = None;
        let mut latest = Snapshot::of_sources(&self.root, &self.folders);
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
                    let _ = self.stop_signals.recv_timeout(POLL);
                    break;
                }
                if let Err(error) = outcome {
                    self.report(&error);
                }
            }
            latest = now;
        }
        let code = match self.running.take() {
            Some(running) => running.service.stop(&self.stop_signals),
            None => 0,
        };
        if let Some(servers) = self.servers {
            servers.stop();
        }
        ExitCode::from(code)
    }

    /// Builds the service, and then starts, reloads or restarts it if anything that it reads has changed.
    fn update(&mut self) -> Result<()> {
        let project = Project::at(&self.root)?.context("Cargo.toml no longer depends on igo")?;
        self.folders = files::sources(&project, Binaries::of(&project)?.path_dependencies)?;

        let build = if self.running.is_some() { self.build.quiet() } else { self.build.clone() };
        let built = build.service(&project)?;
        let (variables, servers) = self.prepare(&project, &built)?;
        for advice in built.advice_on_features(&project, &variables) {
            if self.advice_given.insert(advice.clone()) {
                say::warning(plain(&advice));
            }
        }
        let inputs = Snapshot::of_inputs(&self.root, &built.program, &variables);
        let launch = Launch { variables, inputs };
        if let Some(running) = &mut self.running
            && running.launch.variables == launch.variables
        {
            if running.launch.inputs != launch.inputs {
                running.service.reload();
                running.launch = launch;
            }
            return Ok(());
        }
        if let Some(running) = self.running.take() {
            say::status("Restarting", "the service, because its variables have changed");
            running.service.stop(&self.stop_signals);
            ensure!(!group::is_stopping(), "the restart was interrupted");
        }
        servers.announce();
        self.servers = Some(servers);
        let mut command = launch.variables.command(&built.program, &self.root);
        command.args(self.args);
        self.running = Some(Running { service: Service::start(command)?, launch });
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
        if !built.artifacts.iter().any(compat::is_first_core)
            && !variables.settings(&self.root)?.is_set("reload.linger")
        {
            variables.set("IGO_RELOAD__LINGER", "0s");
        }
        Ok((variables, servers))
    }

    fn follow_service(&mut self) {
        if let Some(code) = self.running.as_mut().and_then(|running| running.service.poll()) {
            self.running = None;
            say::warning(format_args!(
                "the service has exited with code {code}. It starts again at the next change"
            ));
        }
    }

    fn report(&self, error: &anyhow::Error) {
        say::error(format_args!("{error:#}"));
        match self.running {
            Some(_) => say::status("Waiting", "for a change. The previous build is still serving"),
            None => say::status("Waiting", "for a change"),
        }
    }
}
