//! The app as a whole process. Nothing outside this module touches process-wide state.
//!
//! | Thread | Work |
//! |---|---|
//! | main | assembly, and the script |
//! | the app's runtime | everything the app spawns |
//! | `igo-nudge` | wakes an idle worker of that runtime, in case a task blocks another |
//! | `igo-sequence` | the shutdown sequence and its timers, and no app or plugin code |
//! | `igo-steps` | timers, sockets and tasks of shutdown steps, and steps that get no thread |
//! | `igo-signals`, `igo-ceiling` | the forced exits, which need no runtime at all |
//! | `igo-journal` | passes the shutdown's events to the subscriber, which may block |
//! | `igo-log` | the only writer to standard error |
//! | `igo-reload`, `igo-settle` | the old and the new process's side of a reload |
//! | `igo-watchdog` | systemd's watchdog, if the unit has one |

mod descriptor;
mod exit;
mod inherit;
mod log;
mod manager;
mod nudge;
mod pid_1;
mod pm2;
mod reload;
mod signals;
mod systemd;

use std::{
    io, mem,
    panic::{AssertUnwindSafe, Location, catch_unwind},
    process::ExitCode,
    sync::Arc,
    thread,
    time::Duration,
};

use anyhow::anyhow;
use tokio::runtime::{Builder, Runtime};

pub use self::log::{log_trace_ids, uses_own_log};
use self::{
    inherit::Inheritance,
    manager::Manager,
    reload::{Predecessor, Reload},
    systemd::Systemd,
};
use crate::{
    App, Cause, Config, FailureKind, Mode, Result,
    isolation::{Steps, panic_message},
    journal::{Journal, Logging},
    lifecycle::{Lifecycle, Setup},
    listener::Listeners,
    shutdown::{self, Policy},
};

/// The highest value to which `App::run` raises the soft limit on file descriptors. It is capped
/// because some programs close every possible descriptor before they start a child process.
const MAX_DESCRIPTORS: u64 = 1 << 20;

impl App {
    /// Runs a service until a signal or the app itself stops it. Return the result from `main`.
    ///
    /// This reads the settings, sets up the log (unless a `tracing` subscriber is installed
    /// already), raises the soft limit on file descriptors, creates the runtime and handles SIGTERM
    /// and SIGINT. It returns when the shutdown is complete. If the shutdown hangs, it ends the
    /// process `shutdown.timeout` after the delay. Call it once, before the program starts threads,
    /// and not from inside a runtime.
    pub fn run<S>(assemble: impl AsyncFnOnce(&mut App) -> Result<S>) -> ExitCode {
        let inheritance = Inheritance::take();
        Process::main(Mode::Run, |process, config| {
            let Inheritance { listeners, predecessor, pm2, .. } = inheritance?;
            // A process that may not raise its limit runs with the one that it has.
            let _ = rlimit::increase_nofile_limit(MAX_DESCRIPTORS);
            let settings = reload::Settings::read(&config)?;
            let is_successor = predecessor.is_some();
            let listeners = Listeners::inheriting(listeners);
            let life = process.launch(listeners, settings.linger, is_successor)?;
            pm2::check_kill_timeout(life.policy().longest_shutdown());
            let systemd = Systemd::connect(is_successor);
            systemd.feed_watchdog(&life)?;
            let reload = Reload::new(settings, life.clone(), systemd.clone());
            let old_process = predecessor.as_ref().map(Predecessor::pid);
            signals::listen(life.clone(), reload.clone(), old_process)?;
            let manager = Manager { systemd, pm2, predecessor };

            process.runtime.block_on(async {
                let app = App::new(life.clone(), config);
                let state = app.boot(assemble, manager.admit(&life)).await;
                if state.is_some() {
                    manager.announce_ready();
                }
                manager.announce_stop(&life).await;
                life.completed().await;
                // The state's `Drop` is the app's code, and must not run after the last log line.
                mem::forget(state);
            });
            reload.finish();
            manager.before_exit();
            Ok(life)
        })
    }

    /// Runs a script with the app's resources, and then shuts down, also if the script fails.
    /// Return the result from `main`.
    ///
    /// No listener, worker or periodic task starts. SIGTERM and SIGINT end the process at once, also
    /// as PID 1. The log goes to standard error, so standard output is the script's own. Steps
    /// that go well are logged only at the level `debug`.
    ///
    /// ```no_run
    /// # use igo_core::{App, Result};
    /// # async fn assemble(_: &mut App) -> Result<u32> { Ok(1) }
    /// fn main() -> std::process::ExitCode {
    ///     App::exec(assemble, async |state| Ok(println!("{state}")))
    /// }
    /// ```
    #[track_caller]
    pub fn exec<S>(
        assemble: impl AsyncFnOnce(&mut App) -> Result<S>,
        script: impl AsyncFnOnce(S) -> Result,
    ) -> ExitCode {
        let location = Location::caller();
        pid_1::end_at_stop_signals();
        Process::main(Mode::Exec, |process, config| {
            let life = process.launch(Listeners::default(), Duration::ZERO, false)?;
            process.runtime.block_on(async {
                let ticket = life.begin_work("app", "script", location);
                let app = App::new(life.clone(), config);
                if let Some(state) = app.boot(assemble, async { Ok(()) }).await
                    && let Some(fault) = life.run_until_cut(async { script(state).await }).await
                {
                    life.abort("script", fault, Cause::ScriptEnded, FailureKind::Script);
                }
                drop(ticket);
                life.trigger(Cause::ScriptEnded);
                life.completed().await;
            });
            Ok(life)
        })
    }
}

struct Process {
    mode: Mode,
    policy: Policy,
    runtime: Runtime,
    steps: Runtime,
}

impl Process {
    /// Does the setup and exit that `run` and `exec` share. `body` returns once the shutdown is
    /// complete.
    fn main(mode: Mode, body: impl FnOnce(&Self, Config) -> Result<Arc<Lifecycle>>) -> ExitCode {
        let mut code_if_not_started = 1;
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let config = Config::load()?;
            log::install(&config)?;
            let policy = Policy::read(&config)?;
            code_if_not_started = policy.exit_code(FailureKind::Start);
            log_settings_files(&config, mode);
            // Dropping a runtime waits for its blocked threads, which must not delay the exit.
            let process = mem::ManuallyDrop::new(Self::new(mode, policy)?);
            body(&process, config)
        }));
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(payload) => Err(anyhow!("panicked: {}", panic_message(&*payload))),
        };
        let code = match outcome {
            Ok(life) => exit::orderly(&life),
            Err(error) => {
                log::fatal(&error);
                code_if_not_started
            }
        };
        log::close();
        ExitCode::from(code)
    }

    fn new(mode: Mode, policy: Policy) -> io::Result<Self> {
        let runtime = Builder::new_multi_thread().enable_all().build()?;
        // Steps run here if no thread can be started. With two workers, one such step can block
        // without delaying the others.
        let mut steps = Builder::new_multi_thread();
        let steps = steps.worker_threads(2).thread_name("igo-steps").enable_all().build()?;
        Ok(Self { mode, policy, runtime, steps })
    }

    /// Makes the app's shared state, and the threads that will end it.
    fn launch(
        &self,
        listeners: Listeners,
        linger: Duration,
        is_successor: bool,
    ) -> io::Result<Arc<Lifecycle>> {
        let mut policy = self.policy.clone();
        policy.linger = linger;
        let is_quiet = self.mode == Mode::Exec;
        let mut journal =
            Journal::new(Logging { style: log::style(), is_quiet, ends_process: true });
        spawn("igo-journal", journal.delegate_logging())?;
        let life = Lifecycle::new(Setup {
            mode: self.mode,
            policy,
            runtime: self.runtime.handle().clone(),
            steps: Steps::as_threads(self.steps.handle().clone()),
            listeners,
            journal,
            is_successor,
        });

        let own_runtime = Builder::new_current_thread().enable_time().build()?;
        let sequence = shutdown::drive(life.clone());
        spawn("igo-sequence", move || own_runtime.block_on(sequence))?;
        let watched = life.clone();
        spawn("igo-ceiling", move || exit::at_ceiling(&watched))?;
        nudge::start(life.clone())?;
        Ok(life)
    }
}

fn log_settings_files(config: &Config, mode: Mode) {
    let files: Vec<_> = config.files().map(|file| file.display().to_string()).collect();
    let message = if files.is_empty() {
        "no settings file found".to_owned()
    } else {
        format!("settings read from {}", files.join(", "))
    };
    match mode {
        Mode::Exec => tracing::debug!(target: "igo", "{message}"),
        _ => tracing::info!(target: "igo", "{message}"),
    }
}

fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<thread::JoinHandle<()>> {
    thread::Builder::new().name(name.into()).spawn(body)
}
