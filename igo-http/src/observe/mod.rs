//! Seeing an app and its shutdown from outside.

mod admin;
#[cfg(feature = "_client")]
mod client;
#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "metrics")]
mod process;
#[cfg(feature = "webhook")]
mod webhook;

use igo_core::{App, Result};

/// Adds whichever of the admin port, the metrics and the webhook the settings turn on.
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
pub fn observe(app: &mut App) -> Result {
    if !app.mode().is_service() {
        return Ok(());
    }
    #[cfg(feature = "webhook")]
    webhook::add(app)?;
    #[cfg(feature = "metrics")]
    metrics::add(app, admin::is_on(app)?)?;
    admin::add(app)
}
