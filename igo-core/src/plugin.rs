//! What a plugin is, and what it is given.

use std::{fmt::Display, time::Duration};

use async_trait::async_trait;
use tokio::time::Instant;

use crate::{Event, Gauge, Handle, InFlight, Layer, Listener, Phase, Report, Result};

/// A part of an app that holds a resource or takes in work.
///
/// A plugin opens its resource in its constructor and [adds](crate::App::add) itself to the app.
/// The app then calls `start`, and at the end `begin_drain`, `drain`, `close` and `report`, each
/// once at most. `close` is always called, also if `start` was not, so none of them may assume it.
///
/// A step that fails, panics or runs out of time is logged under the plugin's name, and the
/// sequence goes on. Running out of time drops the step's future. Under `run` and `exec` each
/// shutdown step has a thread of its own, so that one that blocks holds up no other. At the
/// system's limit on threads, the steps share two.
///
/// `name`, `layer` and `closes_in_parallel` are asked once, when the plugin is added.
///
/// ```
/// use igo_core::{App, Config, Context, Layer, Plugin, Result, async_trait};
///
/// struct Traces;
///
/// #[async_trait]
/// impl Plugin for Traces {
///     fn name(&self) -> &str {
///         "traces"
///     }
///
///     fn layer(&self) -> Layer {
///         Layer::Telemetry
///     }
///
///     async fn close(&self, _: &Context) -> Result {
///         // Flush the last spans here.
///         Ok(())
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result {
/// let (app, ()) = App::start(Config::default(), async |app| Ok(app.add(Traces))).await?;
/// assert!(app.shutdown().await.is_clean());
/// # Ok(()) }
/// ```
#[async_trait]
#[allow(unused_variables)]
pub trait Plugin: Send + Sync + 'static {
    /// Unique in the app, such as `http` or `db_main`. It is the key in `shutdown.timeouts`.
    fn name(&self) -> &str;

    /// When to close. Within a layer, the plugin added last closes first.
    fn layer(&self) -> Layer {
        Layer::Service
    }

    /// Whether `close` may run side by side with that of its neighbours who say the same.
    fn closes_in_parallel(&self) -> bool {
        false
    }

    /// Go looking for work: listen, tick, poll. Scripts skip this.
    async fn start(&self, cx: &Context) -> Result {
        Ok(())
    }

    /// Take no new work.
    async fn begin_drain(&self, cx: &Context) -> Result {
        Ok(())
    }

    /// Resolve once the work in hand is finished.
    async fn drain(&self, cx: &Context) -> Result {
        Ok(())
    }

    /// Release what is held.
    async fn close(&self, cx: &Context) -> Result {
        Ok(())
    }

    /// Is the resource usable now?
    async fn check(&self) -> Result {
        Ok(())
    }

    /// What is unfinished, for the log and the report. Must not block.
    fn in_flight(&self) -> Vec<InFlight> {
        Vec::new()
    }

    /// Current figures, for the metrics. Must not block.
    fn gauges(&self) -> Vec<Gauge> {
        Vec::new()
    }

    /// Tell the outside how it went. Gets a second at most, and cannot change the exit code.
    async fn report(&self, report: &Report) {}
}

/// What one step of one plugin is given.
#[derive(Debug, Clone)]
pub struct Context {
    pub(crate) app: Handle,
    pub(crate) plugin: String,
    pub(crate) deadline: Option<Instant>,
}

impl Context {
    /// The app: its stage, its events, and everybody's `check` and `in_flight`.
    pub fn app(&self) -> &Handle {
        &self.app
    }

    /// When this step will be cut. `start` has no deadline.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// How long a drain should keep resting connections open for one more request.
    ///
    /// A reload has no delay in which a proxy could stop using them, so there this is
    /// `reload.linger`. In any other shutdown it is zero.
    pub fn linger(&self) -> Duration {
        if self.app.is_reloading() { self.app.0.policy().linger } else { Duration::ZERO }
    }

    /// Adds a line of this plugin's to the shutdown's events. Does nothing before a shutdown.
    pub fn emit(&self, phase: Phase, message: impl Display) {
        let (plugin, message) = (self.plugin.clone(), message.to_string());
        self.app.0.journal().emit(Event::Note { phase, plugin, message });
    }

    /// Opens this plugin's TCP listener, or takes the one that systemd or a reload handed down.
    pub fn listen(&self, host: &str, port: u16) -> Result<Listener> {
        self.app.0.listeners().open(&self.plugin, host, port)
    }
}
