//! The admin port.

use std::time::Duration;

use axum::{Json, Router, extract::State, routing::get};
use igo_core::{App, Context, Handle, Layer, Plugin, Result, async_trait, config::non_empty};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use crate::{connection::Drain, server::Server, settings::Settings};

const NAME: &str = "admin";
/// `/in-flight` lists this many of the oldest items.
const LISTED: usize = 1000;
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
    let Some(port) = admin.port.filter(|_| !app.has_plugin(NAME)) else { return Ok(()) };
    let settings =
        Settings { host: admin.host, port, syn_filter: false, tls: Default::default(), ..http };
    let routes = Router::new().route("/in-flight", get(in_flight));
    #[cfg(feature = "metrics")]
    let routes = {
        use igo_telemetry::Metrics;
        let (metrics, kind) = (Metrics::of(app)?, [("content-type", Metrics::CONTENT_TYPE)]);
        routes.route("/metrics", get(async move || (kind, metrics.render())))
    };
    #[cfg(not(feature = "metrics"))]
    let routes = {
        let advice = "This build has no metrics. To turn them on, run `igo enable metrics`.\n";
        routes.route("/metrics", get((axum::http::StatusCode::NOT_FOUND, advice)))
    };
    let routes = routes.with_state::<()>(app.handle());
    app.add(Admin(Server::new(app.handle(), settings, routes, None, None)));
    Ok(())
}

async fn in_flight(State(app): State<Handle>) -> Json<Value> {
    let mut items = app.in_flight();
    let total = items.len();
    items.sort_by_key(|item| std::cmp::Reverse(item.age));
    items.truncate(LISTED);
    Json(json!({ "stage": app.stage(), "total": total, "items": items }))
}

struct Admin(Server);

#[async_trait]
impl Plugin for Admin {
    fn name(&self) -> &str {
        NAME
    }

    fn layer(&self) -> Layer {
        Layer::Telemetry
    }

    async fn start(&self, cx: &Context) -> Result {
        let address = self.0.listen(cx)?;
        tracing::info!(target: "igo", "admin port on http://{address}");
        Ok(())
    }

    async fn begin_drain(&self, cx: &Context) -> Result {
        // After a reload the admin port must report on the new process, so this one stops
        // accepting.
        if cx.app().is_reloading() {
            self.0.stop_accepting(self.0.drain_within(cx)).await;
        }
        Ok(())
    }

    async fn drain(&self, _: &Context) -> Result {
        if self.0.state.draining.is_cancelled() {
            self.0.state.connections.emptied().await;
        }
        Ok(())
    }

    /// The port closes last, so that it answers for the whole shutdown.
    async fn finish(&self) {
        let drained = async {
            let now = Instant::now();
            self.0.stop_accepting(Drain::new(now, Some(now + FINAL_RESPONSE_TIMEOUT))).await;
            self.0.state.connections.emptied().await;
        };
        let _cut_either_way = timeout(FINAL_RESPONSE_TIMEOUT, drained).await;
        self.0.cut();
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
