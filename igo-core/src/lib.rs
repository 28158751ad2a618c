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

mod app;
pub mod config;
mod context;
#[cfg(feature = "tls")]
mod crypto;
mod failure;
mod gauge;
mod handle;
mod in_flight;
mod journal;
mod layer;
mod ledger;
mod lifecycle;
mod listener;
mod listeners;
#[cfg(feature = "tls")]
#[doc(hidden)]
pub mod pem;
mod plugin;
mod policy;
#[cfg(feature = "pool")]
pub mod pool;
mod process;
mod shutdown;
mod stage;
mod startup;
mod step;
mod unless;
mod work;

pub use anyhow;
pub use async_trait::async_trait;
pub use tracing_subscriber;

pub use crate::{
    app::App,
    config::Config,
    context::Context,
    failure::{Failure, FailureKind},
    gauge::Gauge,
    handle::Handle,
    in_flight::{Blockers, InFlight},
    journal::{Cause, Event, Events, Phase, Report},
    layer::Layer,
    listener::Listener,
    plugin::Plugin,
    stage::{Mode, Stage},
    startup::StartError,
    work::{Queue, Refused, Stop, Tracker, Work},
};

/// The error of assembly, hooks, jobs and plugins.
pub type Error = anyhow::Error;

/// A result that defaults to `()` and [`Error`].
pub type Result<T = (), E = Error> = std::result::Result<T, E>;
