//! POSTs each new order to a webhook, as a durable job.

use std::time::Duration;

use anyhow::ensure;
use igo_core::{App, Result};
use igo_jobs::{Job, JobContext};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use ureq::{
    Agent,
    http::{HeaderMap, StatusCode, Uri, header::RETRY_AFTER},
};

use crate::{AppState, order::Order, store::Store};

/// The bounds of a snooze, whatever the receiver asks for.
const SHORTEST_SNOOZE: Duration = Duration::from_secs(1);
const LONGEST_SNOOZE: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
struct Settings {
    url: String,
    #[serde(deserialize_with = "igo_core::config::duration")]
    timeout: Duration,
}

/// What a delivery needs.
#[derive(Clone)]
pub struct Webhook {
    agent: Agent,
    url: String,
}

impl Webhook {
    /// Reads the `[dispatch]` section.
    pub fn new(app: &App) -> Result<Self> {
        let Settings { url, timeout } = app.settings("dispatch")?;
        let is_http = url.parse().is_ok_and(|url: Uri| url.scheme_str() == Some("http"));
        app.config().require("dispatch.url", is_http, "must be an http:// URL")?;
        // igo cannot drop a blocking call, so the call has a timeout of its own.
        let config = Agent::config_builder().timeout_global(Some(timeout));
        Ok(Self { agent: config.http_status_as_error(false).build().new_agent(), url })
    }
}

/// Tells the webhook of one order. If the receiver fails, the queue tries again later.
#[derive(Serialize, Deserialize)]
pub struct Deliver {
    /// The order as it was made.
    pub order: Order,
}

impl Job for Deliver {
    const NAME: &str = "deliver";
    type State = AppState;

    async fn run(self, state: AppState, cx: JobContext) -> Result {
        let Webhook { agent, url } = state.webhook;
        let request = agent.post(url).content_type("application/json");
        let body = serde_json::to_vec(&self.order)?;
        let response = spawn_blocking(move || request.send(body)).await??;
        let status = response.status();
        if status == StatusCode::TOO_MANY_REQUESTS {
            return cx.snooze(retry_after(response.headers()));
        }
        ensure!(status.is_success(), "the receiver answered {status}");

        let mut tx = state.db.transaction().await?;
        Store::mark_delivered(&mut tx, self.order.id).await?;
        cx.complete(tx).await
    }
}

/// The wait that the receiver asks for in seconds, or else a minute.
fn retry_after(headers: &HeaderMap) -> Duration {
    let seconds = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(60)).clamp(SHORTEST_SNOOZE, LONGEST_SNOOZE)
}
