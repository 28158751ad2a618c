//! The admin port.

use std::{cmp::Reverse, time::Duration};

use axum::{
    Json, Router,
    extract::State,
    routing::{MethodRouter, get},
};
use igo_core::{App, Context, Handle, Layer, Plugin, Result, async_trait, config::non_empty};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use crate::{
    connection::Drain,
    server::Server,
    settings::{Settings, TlsFiles},
};

const NAME: &str = "admin";
/// `/in-flight` lists this many of the oldest items.
const MAX_ITEMS: usize = 1000;
/// How long a request that is still being answered at the end of the shutdown may delay the exit.
const FINAL_RESPONSE_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AdminSettings {
    #[serde(deserialize_with = "non_empty")]
    host: String,
    port: Option<u16>,
}

impl Default for AdminSettings {
    fn default() -> Self {
        Self { host: Settings::default().host, port: None }
    }
}

pub(crate) fn add(app: &mut App) -> Result {
    let admin: AdminSettings = app.settings(NAME)?;
    let http = Settings::read(app.config())?;
    let Some(port) = admin.port else { return Ok(()) };
    if app.has_plugin(NAME) {
        return Ok(());
    }
    let settings = Settings {
        is_admin_port: true,
        host: admin.host,
        port,
        syn_filter: false,
        tls: TlsFiles::default(),
        ..http
    };
    let routes = Router::new()
        .route("/in-flight", get(in_flight))
        .route("/metrics", metrics_route(app)?)
        .with_state::<()>(app.handle());
    app.add(Admin { server: Server::new(app.handle(), settings, routes, None, None) });
    Ok(())
}

#[cfg(feature = "metrics")]
fn metrics_route(app: &mut App) -> Result<MethodRouter<Handle>> {
    use igo_telemetry::Metrics;

    let metrics = Metrics::of(app)?;
    Ok(get(async move || ([("content-type", Metrics::CONTENT_TYPE)], metrics.render())))
}

#[cfg(not(feature = "metrics"))]
fn metrics_route(_: &mut App) -> Result<MethodRouter<Handle>> {
    let advice = "This build has no metrics. To turn them on, run `igo enable metrics`.\n";
    Ok(get((axum::http::StatusCode::NOT_FOUND, advice)))
}

async fn in_flight(State(app): State<Handle>) -> Json<Value> {
    let mut items = app.in_flight();
    let total = items.len();
    items.sort_by_key(|item| Reverse(item.age));
    items.truncate(MAX_ITEMS);
    Json(json!({ "stage": app.stage(), "total": total, "items": items }))
}

struct Admin {
    server: Server,
}

#[async_trait]
impl Plugin for Admin {
    fn name(&self) -> &str {
        NAME
    }

    fn layer(&self) -> Layer {
        Layer::Telemetry
    }

    async fn start(&self, cx: &Context) -> Result {
        let address = self.server.listen(cx)?;
        tracing::info!(target: "igo", "admin port on http://{address}");
        Ok(())
    }

    async fn begin_drain(&self, cx: &Context) -> Result {
        // After a reload the admin port must report on the new process, so this one stops
        // accepting.
        if cx.app().is_reloading() {
            self.server.stop_accepting(self.server.drain_within(cx)).await;
        }
        Ok(())
    }

    async fn drain(&self, _: &Context) -> Result {
        // Only a reload has begun a drain of this server.
        if self.server.state.draining.is_cancelled() {
            self.server.state.connections.emptied().await;
        }
        Ok(())
    }

    /// The port closes last, so that it answers for the whole shutdown.
    async fn finish(&self) {
        let drained = async {
            let now = Instant::now();
            self.server.stop_accepting(Drain::new(now, Some(now + FINAL_RESPONSE_TIMEOUT))).await;
            self.server.state.connections.emptied().await;
        };
        // Whatever is still open after this is cut.
        let _ = timeout(FINAL_RESPONSE_TIMEOUT, drained).await;
        self.server.cut();
    }
}

#[cfg(test)]
mod tests {
    use igo_core::{__private::declared, Config};

    use super::*;

    #[test]
    fn the_declarations_match_the_code() {
        let read = |config: &Config| config.section::<AdminSettings>(NAME);
        declared::verify(include_str!("settings.toml"), NAME, &Config::default(), read).unwrap();
    }
}
