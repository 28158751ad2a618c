//! The `Plugin` trait.

use async_trait::async_trait;

use crate::{Context, Gauge, InFlight, Layer, Report, Result};

/// A part of an app that holds a resource or takes in work.
///
/// A plugin opens its resource in its constructor and [adds](crate::App::add) itself to the app.
/// The app then calls `start`, and at the end `begin_drain`, `drain`, `close`, `report` and
/// `finish`, each once at most. `close` is always called, even if `start` was not, so no method may
/// assume that `start` has run.
///
/// A step that fails, panics or runs out of time is logged under the plugin's name, and the
/// sequence goes on. Running out of time drops the step's future. Under `run` and `exec` each
/// shutdown step has a thread of its own, so a step that blocks does not delay the others. If the
/// system cannot start more threads, the steps share two threads.
///
/// `name`, `layer` and `closes_in_parallel` are called once, when the plugin is added.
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
    /// A name that is unique in the app, such as `http` or `db_main`. It is the key in
    /// `shutdown.timeouts`.
    fn name(&self) -> &str;

    /// The layer in which this plugin closes. Within a layer, the plugin added last closes first.
    fn layer(&self) -> Layer {
        Layer::Service
    }

    /// Whether `close` may run concurrently with that of adjacent plugins in the same layer that
    /// also return `true`.
    fn closes_in_parallel(&self) -> bool {
        false
    }

    /// Starts taking work, such as by listening or polling. It runs after assembly, and not in
    /// scripts.
    async fn start(&self, cx: &Context) -> Result {
        Ok(())
    }

    /// Stops taking new work. It runs when the drain begins.
    async fn begin_drain(&self, cx: &Context) -> Result {
        Ok(())
    }

    /// Resolves once the plugin's work in flight has finished. It runs after `begin_drain`.
    async fn drain(&self, cx: &Context) -> Result {
        Ok(())
    }

    /// Releases the plugin's resources. It runs after the drain and the hook.
    async fn close(&self, cx: &Context) -> Result {
        Ok(())
    }

    /// Checks whether the resource is usable now. It runs in a task of its own, which concurrent
    /// callers share, and its future is dropped only if it times out.
    async fn check(&self) -> Result {
        Ok(())
    }

    /// Lists the unfinished work, for the log and the report. It must not block.
    fn in_flight(&self) -> Vec<InFlight> {
        Vec::new()
    }

    /// Returns the current values of the plugin's metrics. It must not block.
    fn gauges(&self) -> Vec<Gauge> {
        Vec::new()
    }

    /// Sends the shutdown's outcome to an external system. It has one second at most, and cannot
    /// change the exit code.
    async fn report(&self, report: &Report) {}

    /// Releases what had to stay open for the whole shutdown, such as a port on which it can be
    /// watched. It runs last, after every plugin's `report`.
    ///
    /// It has one second at most, and only a few milliseconds if the shutdown has used up its time.
    /// It cannot change the exit code, so whatever can fail belongs in `close`.
    async fn finish(&self) {}
}
