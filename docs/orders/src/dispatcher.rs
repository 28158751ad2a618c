//! POSTs each new order to a webhook, from a queue that a shutdown empties.

use std::time::Duration;

use anyhow::Context;
use igo_core::{App, Queue, Result};
use serde::Deserialize;
use tokio::task::spawn_blocking;
use ureq::{Agent, http::Uri};

use crate::{order::Order, store::Store};

/// Short enough for a healthy receiver to work off within the drain.
const CAPACITY: usize = 256;

#[derive(Deserialize)]
struct Settings {
    url: String,
    #[serde(deserialize_with = "igo_core::config::duration")]
    timeout: Duration,
}

#[derive(Clone)]
struct Dispatcher {
    agent: Agent,
    url: String,
    store: Store,
}

/// Reads the `[dispatch]` section, and adds the queue to `app`.
pub fn open(app: &mut App, store: Store) -> Result<Queue<Order>> {
    let Settings { url, timeout } = app.settings("dispatch")?;
    let is_http = url.parse().is_ok_and(|url: Uri| url.scheme_str() == Some("http"));
    app.config().require("dispatch.url", is_http, "must be an http:// URL")?;
    let agent = Agent::config_builder().timeout_global(Some(timeout)).build().new_agent();
    Ok(app.queue("webhooks", CAPACITY, Dispatcher { agent, url, store }, Dispatcher::deliver))
}

impl Dispatcher {
    async fn deliver(self, order: Order) -> Result {
        let request = self.agent.post(self.url).content_type("application/json");
        let body = serde_json::to_vec(&order)?;
        let reply = spawn_blocking(move || request.send(body)).await?;
        reply.with_context(|| format!("order {} is left to the sweeper", order.id))?;
        self.store.mark_delivered(order.id).await
    }
}
