//! What a plugin is.

use async_trait::async_trait;

use crate::{Context, Gauge, InFlight, Layer, Report, Result};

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
