//! The steps of a shutdown, as values.

use std::{fmt, time::Duration};

use serde::{Serialize, Serializer};

use crate::{Blockers, Failure, FailureKind, InFlight, Layer};

/// Why an app is shutting down.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// `SIGTERM` or `SIGINT`, by name.
    Signal(&'static str),
    /// The app asked for it, with this reason.
    Requested(String),
    /// The worker of this name returned an error.
    WorkerFailed(String),
    /// The settings, assembly or a plugin's `start` failed.
    StartFailed,
    /// Assembly, a worker or a script panicked.
    Crash,
    /// The script has ended.
    ScriptEnded,
    /// A new process has taken over the listeners.
    Reload,
}

/// The part of the sequence that an [`Event`] belongs to. It prints as it does in the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Phase {
    /// `signal_received`
    SignalReceived,
    /// `requested`: the cause was not a signal.
    Requested,
    /// `delaying`
    Delaying,
    /// `subsystems_stopping`
    SubsystemsStopping,
    /// `server_closing`
    ServerClosing,
    /// `subsystems_draining`
    SubsystemsDraining,
    /// `timeout_reached`
    TimeoutReached,
    /// `hook`
    Hook,
    /// `services_closing`, `database_closing`, `cache_closing` or `telemetry_closing`
    Closing(Layer),
    /// `error`
    Error,
    /// `complete`
    Complete,
}

/// One step of a shutdown. The log, the metrics and the [`Report`](crate::Report) all read these.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text covers its fields")]
pub enum Event {
    /// The shutdown began. Every line of its log carries `shutdown_id`.
    #[non_exhaustive]
    Began { cause: Cause, shutdown_id: String },
    /// The app waits for the load balancer to stop routing here: for at least `delay`, and for at
    /// most `max_delay`.
    #[non_exhaustive]
    Delaying { delay: Duration, max_delay: Duration },
    /// The delay has lasted this long and is over, although new connections still bring requests.
    #[non_exhaustive]
    StillRouted { delay: Duration },
    /// These plugins are told to take no new work.
    #[non_exhaustive]
    Stopping { plugins: Vec<String> },
    /// A plugin takes no new work.
    #[non_exhaustive]
    Stopped { plugin: String },
    /// The work in flight has this long to finish.
    #[non_exhaustive]
    Draining { allowed: Duration },
    /// A plugin has finished its work.
    #[non_exhaustive]
    Drained { plugin: String },
    /// An item would not have finished in time, and goes back to its queue for another replica.
    #[non_exhaustive]
    HandedBack { item: InFlight },
    /// What is still unfinished. It is emitted every second, and when the exit is forced.
    #[non_exhaustive]
    Waiting { phase: Phase, blockers: Blockers },
    /// A step ran out of time, and `blockers` was still unfinished.
    #[non_exhaustive]
    TimedOut { failure: Failure, blockers: Blockers },
    /// The sequence has reached `on_shutdown` or `on_crash`. `set` is whether the app has that
    /// hook.
    #[non_exhaustive]
    Hook { name: &'static str, set: bool },
    /// A layer begins to close.
    #[non_exhaustive]
    Closing { layer: Layer },
    /// A plugin has closed.
    #[non_exhaustive]
    Closed { plugin: String, layer: Layer },
    /// Something returned an error or panicked.
    #[non_exhaustive]
    Failed { failure: Failure },
    /// A signal arrived that changes nothing.
    #[non_exhaustive]
    SignalIgnored { signal: &'static str },
    /// A plugin's message, from [`Context::emit`](crate::Context::emit).
    #[non_exhaustive]
    Note { phase: Phase, plugin: String, message: String },
    /// The last event. `failure` describes the first failure, with the oldest work that was cut.
    #[non_exhaustive]
    Complete { exit_code: u8, duration: Duration, failure: Option<String> },
}

impl Event {
    pub(crate) fn timed_out(source: &str, what: &str, blockers: Blockers) -> Self {
        let message = format!("{what} ran out of time");
        let failure = Failure { kind: FailureKind::Timeout, source: source.to_owned(), message };
        Self::TimedOut { failure, blockers }
    }

    /// The phase under which this is logged.
    pub fn phase(&self) -> Phase {
        match self {
            Self::Began { cause: Cause::Signal(_), .. } | Self::SignalIgnored { .. } => {
                Phase::SignalReceived
            }
            Self::Began { .. } => Phase::Requested,
            Self::Delaying { .. } | Self::StillRouted { .. } => Phase::Delaying,
            Self::Stopping { .. } | Self::Stopped { .. } => Phase::SubsystemsStopping,
            Self::Draining { .. } | Self::Drained { .. } | Self::HandedBack { .. } => {
                Phase::SubsystemsDraining
            }
            Self::TimedOut { .. } => Phase::TimeoutReached,
            Self::Hook { .. } => Phase::Hook,
            Self::Closing { layer } | Self::Closed { layer, .. } => Phase::Closing(*layer),
            Self::Failed { .. } => Phase::Error,
            Self::Waiting { phase, .. } | Self::Note { phase, .. } => *phase,
            Self::Complete { .. } => Phase::Complete,
        }
    }

    /// Whether the sequence moves on to a new phase with this event.
    pub(crate) fn opens_phase(&self) -> bool {
        matches!(
            self,
            Self::Began { .. }
                | Self::Delaying { .. }
                | Self::Stopping { .. }
                | Self::Draining { .. }
                | Self::Hook { .. }
                | Self::Closing { .. }
        )
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Began { cause, .. } => write!(f, "shutting down: {cause}"),
            Self::Delaying { delay, max_delay } => {
                write!(f, "not ready, still serving for {delay:?}")?;
                if max_delay > delay {
                    write!(f, ", and for up to {max_delay:?} while requests arrive")?;
                }
                Ok(())
            }
            Self::StillRouted { delay } => write!(
                f,
                "new connections still bring requests after a delay of {delay:?}, and the port \
                 closes now: raise shutdown.max_delay"
            ),
            Self::Stopping { plugins } => {
                write!(f, "stopping {} plugin(s): [{}]", plugins.len(), plugins.join(", "))
            }
            Self::Stopped { plugin } => write!(f, "{plugin} has begun to drain"),
            Self::Draining { allowed } => write!(f, "work in flight has {allowed:.1?} to finish"),
            Self::Drained { plugin } => write!(f, "{plugin} is idle"),
            Self::HandedBack { item } => write!(f, "handing back {item}"),
            Self::Waiting { blockers, .. } => write!(f, "{} unfinished", blockers.total),
            Self::TimedOut { failure, blockers } => {
                write!(f, "{failure}, with {} unfinished", blockers.total)
            }
            Self::Hook { name, set: true } => write!(f, "running {name}"),
            Self::Hook { name, set: false } => write!(f, "no {name} is set"),
            Self::Closing { .. } => f.write_str("closing"),
            Self::Closed { plugin, .. } => write!(f, "{plugin} is closed"),
            Self::Failed { failure } => failure.fmt(f),
            Self::SignalIgnored { signal } => write!(f, "{signal} ignored: already shutting down"),
            Self::Note { plugin, message, .. } => write!(f, "{plugin}: {message}"),
            Self::Complete { exit_code: 0, .. } => f.write_str("shutdown complete"),
            Self::Complete { .. } => f.write_str("shutdown complete, with failures"),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signal(name) => f.write_str(name),
            Self::Requested(reason) => f.write_str(reason),
            Self::WorkerFailed(name) => write!(f, "the worker '{name}' failed"),
            Self::StartFailed => f.write_str("start-up failed"),
            Self::Crash => f.write_str("a crash"),
            Self::ScriptEnded => f.write_str("the script has ended"),
            Self::Reload => f.write_str("a new process has taken over"),
        }
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SignalReceived => "signal_received",
            Self::Requested => "requested",
            Self::Delaying => "delaying",
            Self::SubsystemsStopping => "subsystems_stopping",
            Self::ServerClosing => "server_closing",
            Self::SubsystemsDraining => "subsystems_draining",
            Self::TimeoutReached => "timeout_reached",
            Self::Hook => "hook",
            Self::Closing(Layer::Service) => "services_closing",
            Self::Closing(Layer::Database) => "database_closing",
            Self::Closing(Layer::Cache) => "cache_closing",
            Self::Closing(Layer::Telemetry) => "telemetry_closing",
            Self::Error => "error",
            Self::Complete => "complete",
        })
    }
}

impl Serialize for Cause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Serialize for Phase {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
