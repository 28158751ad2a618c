//! Two JSON POSTs: when a shutdown starts, and when it is complete.

use std::{sync::Arc, time::Duration};

use hyper::{Request, header::CONTENT_TYPE};
use igo_core::{App, Handle, Layer, Plugin, Report, Result, Stage, async_trait};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::OnceCell,
    time::{Instant, timeout},
};

use crate::client::{FINAL_REQUEST_TIMEOUT, Receiver, TlsFiles, Url, ensure_success};

const NAME: &str = "webhook";
/// The timeout of the first POST. It can be long, since that POST runs concurrently with the
/// shutdown.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    url: Option<String>,
}

pub(crate) fn add(app: &mut App) -> Result {
    let settings: Settings = app.settings(NAME)?;
    let Some(url) = settings.url.filter(|url| !url.is_empty()) else {
        return Ok(());
    };
    let receiver = Url::parse(&url).and_then(|url| Receiver::new(url, TlsFiles::default()));
    let receiver = receiver.map_err(|error| app.config().invalid("webhook.url", error))?;
    let webhook = Webhook { app: app.handle(), receiver, announced: Arc::default() };
    app.add(webhook.clone());
    tokio::spawn(async move {
        webhook.app.reached(Stage::Delaying).await;
        webhook.announce().await;
    });
    Ok(())
}

#[derive(Clone)]
struct Webhook {
    app: Handle,
    receiver: Receiver,
    /// Set once the first POST has been sent.
    announced: Arc<OnceCell<()>>,
}

impl Webhook {
    /// Sends the first POST, or waits for it if another task is already sending it.
    async fn announce(&self) {
        let Some(Report { shutdown_id, cause, .. }) = self.app.progress() else { return };
        let body =
            json!({ "event": "shutdown_started", "shutdown_id": shutdown_id, "cause": cause });
        self.announced.get_or_init(|| self.post(body, FIRST_REQUEST_TIMEOUT)).await;
    }

    async fn post(&self, body: Value, limit: Duration) {
        let what = format!("the webhook {}", body["event"]);
        self.receiver.log_failure(&what, self.try_post(&body, limit).await);
    }

    async fn try_post(&self, body: &Value, limit: Duration) -> Result {
        let request = Request::post("/").header(CONTENT_TYPE, "application/json");
        let reply = self.receiver.send(request.body(body.to_string().into())?, limit).await?;
        ensure_success(&reply)
    }
}

#[async_trait]
impl Plugin for Webhook {
    fn name(&self) -> &str {
        NAME
    }

    fn layer(&self) -> Layer {
        Layer::Telemetry
    }

    async fn report(&self, report: &Report) {
        let began = Instant::now();
        // Wait for the first POST so that the two arrive in order, but leave time to send the
        // second.
        let _ = timeout(FINAL_REQUEST_TIMEOUT / 2, self.announce()).await;
        let body = json!({
            "event": "shutdown_complete",
            "shutdown_id": report.shutdown_id,
            "exit_code": report.exit_code,
            "report": report,
        });
        self.post(body, FINAL_REQUEST_TIMEOUT.saturating_sub(began.elapsed())).await;
    }
}

#[cfg(test)]
mod tests {
    use igo_core::{__private::declared, Config};

    use super::*;

    #[test]
    fn the_declarations_match_the_code() {
        let read = |config: &Config| config.section::<Settings>(NAME);
        declared::verify(include_str!("settings.toml"), NAME, &Config::default(), read).unwrap();
    }
}
