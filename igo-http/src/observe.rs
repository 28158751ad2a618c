//! Sets up the admin port and the telemetry.

use igo_core::{App, Result};

use crate::admin;

/// Adds the admin port, the metrics, the traces and the webhook, each if the settings turn it on.
///
/// [`Http::serve`](crate::Http::serve) calls this. Call it yourself in an app without routes, or at
/// the start of assembly so that the webhook also reports a failed start. It does nothing when
/// called a second time or in a script.
///
/// | Setting | Cargo feature | Effect |
/// |---|---|---|
/// | `admin.port` | | The probes and `/in-flight`, until the last step of the shutdown |
/// | `admin.port` | `metrics` | `/metrics`, with whatever the app records through the `metrics` crate |
/// | `metrics.push_url` | `metrics` | The final metrics go to a Pushgateway |
/// | `webhook.url` | `webhook` | A JSON POST when the shutdown starts, and one when it is complete |
/// | `OTEL_EXPORTER_OTLP_ENDPOINT` | `otel` | Traces go to a collector |
pub fn observe(app: &mut App) -> Result {
    if !app.mode().is_service() {
        return Ok(());
    }
    #[cfg(any(feature = "metrics", feature = "otel", feature = "webhook"))]
    igo_telemetry::observe(app)?;
    #[cfg(not(feature = "otel"))]
    app.shared(warn_of_missing_traces)?;
    admin::add(app)
}

/// Marks an app that has been checked, so that it gets the warning only once.
#[cfg(not(feature = "otel"))]
#[derive(Clone)]
struct Warned;

#[cfg(not(feature = "otel"))]
fn warn_of_missing_traces(app: &mut App) -> Result<Warned> {
    let names = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"];
    let is_set = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    if let Some(name) = names.into_iter().find(is_set)
        && !app.has_plugin("traces")
    {
        tracing::warn!(
            target: "igo",
            "{name} is set, but igo was built without traces. To turn them on, run `igo enable otel`"
        );
    }
    Ok(Warned)
}
