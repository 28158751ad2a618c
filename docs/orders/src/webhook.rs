//! POSTs each new order to a webhook, as a durable job.

use std::time::Duration;

use igo_core::{App, Result};
use igo_jobs::{Job, JobContext};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use ureq::{Agent, http::Uri};

use crate::{order::Order, store::Store};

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
    store: Store,
}

impl Webhook {
    /// Reads the `[dispatch]` section.
    pub fn new(app: &App, store: Store) -> Result<Self> {
        let Settings { url, timeout } = app.settings("dispatch")?;
        let is_http = url.parse().is_ok_and(|url: Uri| url.scheme_str() == Some("http"));
        app.config().require("dispatch.url", is_http, "must be an http:// URL")?;
        let agent = Agent::config_builder().timeout_global(Some(timeout)).build().new_agent();
        Ok(Self { agent, url, store })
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
    type State = Webhook;

    async fn run(self, webhook: Webhook, _: JobContext) -> Result {
        let request = webhook.agent.post(webhook.url).content_type("application/json");
        let body = serde_json::to_vec(&self.order)?;
        spawn_blocking(move || request.send(body)).await??;
        webhook.store.mark_delivered(self.order.id).await
    }
}
