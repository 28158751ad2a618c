//! Runs a service from start to stop.
//!
//! Whatever ends an [`App`], the same sequence follows: readiness fails, work in flight finishes,
//! the hook runs, and every [`Plugin`] is closed exactly once. No step can stop the later ones, and
//! when something is stuck the process still exits on time and names it.
//!
//! ```no_run
//! use std::{process::ExitCode, time::Duration};
//! use igo_core::{App, Result};
//!
//! async fn assemble(app: &mut App) -> Result {
//!     app.every("sweeper", Duration::from_secs(60), (), async |()| Ok(()));
//!     app.on_shutdown((), async |()| Ok(()));
//!     Ok(())
//! }
//!
//! fn main() -> ExitCode {
//!     App::run(assemble)
//! }
//! ```

#[doc(hidden)]
pub mod __private;
mod app;
pub mod config;
mod isolation;
mod journal;
mod lifecycle;
mod listener;
mod plugin;
#[cfg(feature = "pool")]
pub mod pool;
mod process;
mod shutdown;
#[cfg(feature = "tls")]
mod tls;
mod work;

pub use anyhow;
pub use async_trait::async_trait;
pub use tracing_subscriber;

pub use crate::{
    app::{App, Handle, StartError},
    config::Config,
    journal::{Cause, Event, Events, Phase, Report},
    lifecycle::{Mode, Stage},
    listener::Listener,
    plugin::{Context, Gauge, Layer, Plugin},
    shutdown::{Failure, FailureKind},
    work::{Blockers, InFlight, Queue, Refused, Stop, Tracker, Work},
};

/// The error of assembly, hooks, tasks and plugins.
pub type Error = anyhow::Error;

/// A result that defaults to `()` and [`Error`].
pub type Result<T = (), E = Error> = std::result::Result<T, E>;
