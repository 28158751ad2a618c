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
#[doc(hidden)]
pub use {opentelemetry, tracing_opentelemetry};

#[cfg(feature = "metrics")]
#[doc(hidden)]
pub use crate::prometheus::{JobMetrics, Metrics, RequestMetrics};
#[cfg(feature = "otel")]
#[doc(hidden)]
pub use crate::traces::{continue_trace, rename_span};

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
    #[derive(Clone)]
    struct Observed;

    #[allow(unused_variables, reason = "it has nothing to add without a feature")]
    let add = |app: &mut App| {
        #[cfg(feature = "webhook")]
        webhook::add(app)?;
        #[cfg(feature = "metrics")]
        prometheus::add_push(app)?;
        #[cfg(feature = "otel")]
        traces::add(app)?;
        Ok(Observed)
    };
    if app.mode().is_service() { app.shared(add).map(drop) } else { Ok(()) }
}
