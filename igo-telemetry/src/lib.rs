//! Metrics, traces and a webhook for igo. Each can send its final data before the process exits.
//!
//! Each is a Cargo feature, and costs nothing until a setting turns it on. igo-http has features of
//! the same names, and calls [`observe`] itself. An app without igo-http should call it at the
//! start of assembly.
//!
//! ```
//! use igo_core::{App, Result};
//!
//! async fn assemble(app: &mut App) -> Result {
//!     igo_telemetry::observe(app)
//! }
//! ```
//!
//! A server of your own can serve `Metrics`. To record metrics or to continue a trace, use the
//! crates that are re-exported here: other versions of them have globals of their own, which igo
//! does not export.

#[cfg(any(feature = "metrics", feature = "otel", feature = "webhook"))]
mod client;
#[cfg(any(feature = "metrics", feature = "otel"))]
mod process;
#[cfg(feature = "metrics")]
mod prometheus;
#[cfg(feature = "otel")]
mod traces;
#[cfg(feature = "webhook")]
mod webhook;

use igo_core::{App, Result};
#[cfg(feature = "metrics")]
pub use metrics;
#[cfg(feature = "otel")]
pub use {opentelemetry, tracing_opentelemetry};

#[cfg(feature = "metrics")]
pub use crate::prometheus::Metrics;
#[cfg(feature = "otel")]
pub use crate::traces::propagate_trace;

/// What igo's other crates need from this one. It may change in any release.
#[doc(hidden)]
pub mod __private {
    #[cfg(feature = "metrics")]
    pub use crate::prometheus::{CallMetrics, JobMetrics, RequestMetrics};
    #[cfg(feature = "otel")]
    pub use crate::traces::continue_trace;
}

/// Adds each of the following that the settings turn on. It does nothing when called a second time
/// or in a script.
///
/// | Setting | Cargo feature | Effect |
/// |---|---|---|
/// | `metrics.push_url` | `metrics` | The final metrics go to a Pushgateway |
/// | `webhook.url` | `webhook` | A JSON POST when the shutdown starts, and one when it is complete |
/// | `OTEL_EXPORTER_OTLP_ENDPOINT` | `otel` | Traces go to a collector, the last ones after the pools have closed |
///
/// # Errors
///
/// Fails if a setting or an `OTEL_…` variable is invalid or unsupported. The error names it.
pub fn observe(app: &mut App) -> Result {
    if app.mode().is_service() {
        app.shared(add_plugins)?;
    }
    Ok(())
}

/// Marks an app to which [`observe`] has added the plugins.
#[derive(Clone)]
struct Observed;

#[allow(unused_variables, reason = "it has nothing to add without a feature")]
fn add_plugins(app: &mut App) -> Result<Observed> {
    #[cfg(feature = "webhook")]
    webhook::add(app)?;
    #[cfg(feature = "metrics")]
    prometheus::add_push(app)?;
    #[cfg(feature = "otel")]
    traces::add(app)?;
    Ok(Observed)
}
