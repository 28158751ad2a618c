//! Seeing an app and its shutdown from outside.

use igo_core::{App, Result};

use crate::admin;

/// Adds whichever of the admin port, the metrics, the traces and the webhook the settings turn on.
///
/// [`Http::serve`](crate::Http::serve) calls this. Call it yourself in an app without routes, or
/// first in assembly so that the webhook also hears of a failed start. A second call does nothing,
/// and so does a call in a script.
///
/// | Setting | Cargo feature | Effect |
/// |---|---|---|
/// | `admin.port` | | The probes and `/in-flight`, until the last step of the shutdown |
/// | `admin.port` | `metrics` | `/metrics`, with whatever the app records through the `metrics` crate |
/// | `metrics.push_url` | `metrics` | The final figures go to a Pushgateway |
/// | `webhook.url` | `webhook` | A JSON POST when the shutdown starts, and one when it is complete |
/// | `OTEL_EXPORTER_OTLP_ENDPOINT` | `otel` | Traces go to a collector |
pub fn observe(app: &mut App) -> Result {
    if !app.mode().is_service() {
        return Ok(());
    }
    #[cfg(any(feature = "metrics", feature = "otel", feature = "webhook"))]
    igo_telemetry::observe(app)?;
    admin::add(app)
}
