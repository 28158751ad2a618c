//! Start-up: assembles the app and starts its plugins, or closes them again on a failure.

use std::mem;

use anyhow::{Context as _, bail};
use tokio::runtime;

use crate::{
    App, Cause, Config, Context, FailureKind, Handle, Mode, Report, Result, Stage,
    isolation::{Fault, Steps, catch_fault},
    journal::{Journal, Logging},
    lifecycle::{Lifecycle, Setup},
    listener::Listeners,
    plugin::Deadline,
    shutdown::{self, Policy},
};

/// The app did not get ready. Whatever it had opened has been closed again.
#[derive(Debug, thiserror::Error)]
#[error("the app did not start: {}", self.reason())]
pub struct StartError(Box<Report>);

impl StartError {
    /// Returns the report of the shutdown that followed. Its first failure is why the start failed.
    pub fn report(&self) -> &Report {
        &self.0
    }

    fn reason(&self) -> String {
        match self.0.failures.first() {
            Some(failure) => failure.to_string(),
            None => self.0.cause.to_string(),
        }
    }
}

impl App {
    /// Starts a service inside the current runtime, as a test would.
    ///
    /// It installs no signal handler and no log, so many apps can live in one process. The app runs
    /// until [`Handle::shutdown`]. Dropping this future closes whatever has been opened.
    ///
    /// ```
    /// use igo_core::{App, Config, Stage};
    ///
    /// # #[tokio::main] async fn main() -> igo_core::Result {
    /// let config = Config::default().set("shutdown.timeout", "2s");
    /// let (app, tasks) = App::start(config, async |app| Ok(app.tracker("tasks"))).await?;
    /// tasks.spawn("greet", async { Ok(()) })?;
    /// assert_eq!(app.shutdown().await.exit_code, 0);
    /// assert_eq!(app.stage(), Stage::Stopped);
    /// # Ok(()) }
    /// ```
    pub async fn start<S>(
        config: Config,
        assemble: impl AsyncFnOnce(&mut App) -> Result<S>,
    ) -> Result<(Handle, S), StartError> {
        embed(Mode::Start, config, assemble).await
    }

    /// Like [`start`](Self::start), but for a script inside an existing runtime: resources are
    /// opened, and no listener or worker starts.
    pub async fn configure<S>(
        config: Config,
        assemble: impl AsyncFnOnce(&mut App) -> Result<S>,
    ) -> Result<(Handle, S), StartError> {
        embed(Mode::Configure, config, assemble).await
    }

    /// Assembles the app and starts its plugins. `None` means that a shutdown is under way.
    ///
    /// `admitted` is awaited last, and must succeed before the app counts as ready.
    pub(crate) async fn boot<S>(
        mut self,
        assemble: impl AsyncFnOnce(&mut App) -> Result<S>,
        admitted: impl Future<Output = Result>,
    ) -> Option<S> {
        let life = self.life.clone();
        let _guard = StartUpGuard(&life);
        let _ticket = life.steps().list_as_running("app", "start-up");
        #[cfg(feature = "tls")]
        crate::tls::keep_default_provider();
        let start_up = catch_fault(async {
            // The box keeps the caller's future small, and its type within rustc's depth limit.
            let assembled = Box::pin(assemble(&mut self)).await;
            warn(self.config.misspellings(assembled.is_err()));
            let state = assembled?;
            self.start_plugins().await?;
            admitted.await?;
            Ok(state)
        });
        let outcome = tokio::select! {
            biased;
            () = life.reached(Stage::Delaying) => return None,
            outcome = start_up => outcome,
        };
        let state = match outcome {
            Ok(state) => state,
            Err(fault) => {
                fail_start(&life, fault);
                return None;
            }
        };
        if !life.become_ready() {
            return None;
        }
        if life.mode().is_service() {
            for launch in mem::take(&mut self.launches) {
                launch();
            }
        }
        Some(state)
    }

    async fn start_plugins(&self) -> Result {
        if !self.mistakes.is_empty() {
            bail!("{}", self.mistakes.join("; "));
        }
        if !self.mode().is_service() {
            return Ok(());
        }
        for name in self.life.policy().timeouts.keys().filter(|name| !self.has_plugin(name)) {
            let key = format!("shutdown.timeouts.{name}");
            tracing::warn!(target: "igo", "{}", self.config.invalid(&key, "no plugin has this name"));
        }
        warn(self.config.unread());
        for member in self.life.plugins().all() {
            let cx = Context::new(self.handle(), &member.name, Deadline::Never);
            let started = member.plugin.start(&cx).await;
            started.with_context(|| format!("cannot start {}", member.name))?;
        }
        Ok(())
    }
}

/// Lets the shutdown go ahead when start-up ends, also when it ends by being dropped.
struct StartUpGuard<'a>(&'a Lifecycle);

impl Drop for StartUpGuard<'_> {
    fn drop(&mut self) {
        self.0.end_start_up();
    }
}

fn warn(warnings: Vec<String>) {
    for warning in warnings {
        tracing::warn!(target: "igo", "{warning}");
    }
}

fn fail_start(life: &Lifecycle, fault: Fault) {
    life.abort("start-up", fault, Cause::StartFailed, FailureKind::Start);
}

/// Starts an app inside the current runtime.
async fn embed<S>(
    mode: Mode,
    config: Config,
    assemble: impl AsyncFnOnce(&mut App) -> Result<S>,
) -> Result<(Handle, S), StartError> {
    let (policy, bad_settings) = match Policy::read(&config) {
        Ok(policy) => (policy, None),
        Err(error) => (Policy::default(), Some(error)),
    };
    let runtime = runtime::Handle::current();
    let life = Lifecycle::new(Setup {
        mode,
        policy,
        steps: Steps::as_tasks(runtime.clone()),
        runtime,
        listeners: Listeners::default(),
        journal: Journal::new(Logging::EMBEDDED),
        is_successor: false,
    });
    tokio::spawn(shutdown::drive(life.clone()));

    if let Some(error) = bad_settings {
        fail_start(&life, Fault::Error(format!("{error:#}")));
    }
    match App::new(life.clone(), config).boot(assemble, async { Ok(()) }).await {
        Some(state) => Ok((Handle { life }, state)),
        None => Err(StartError(Box::new(life.completed().await.clone()))),
    }
}
