//! Pushes the final metrics to a Pushgateway.

use std::{env, path::PathBuf};

use hyper::{Request, StatusCode, header::CONTENT_TYPE};
use igo_core::{App, Layer, Plugin, Report, Result, anyhow::bail, async_trait};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Metrics, SECTION, Settings, text::rename_labels};
use crate::client::{FINAL_REQUEST_TIMEOUT, Receiver, TlsFiles, Url, ensure_success};

pub(crate) fn add(app: &mut App) -> Result {
    let Settings { push_url, .. } = app.settings(SECTION)?;
    if push_url.is_empty() {
        return Ok(());
    }
    let gateway =
        open_gateway(&push_url).map_err(|error| app.config().invalid("metrics.push_url", error))?;
    let metrics = Metrics::of(app)?;
    app.add(Push { metrics, gateway });
    Ok(())
}

fn open_gateway(url: &str) -> Result<Receiver> {
    let url = Url::parse(url)?;
    let path = with_group(url.uri.path());
    Receiver::new(url.with_path(&path)?, TlsFiles::default())
}

/// Adds a grouping key to a path that has none: the program's name as `job`, and the host's name as
/// `instance`.
fn with_group(path: &str) -> String {
    let path = path.trim_end_matches('/');
    if path.contains("/metrics/job") {
        return path.into();
    }
    let program = PathBuf::from(env::args_os().next().unwrap_or_default());
    let job = encode_segment(&program.file_name().unwrap_or_default().to_string_lossy());
    let instance = encode_segment(&rustix::system::uname().nodename().to_string_lossy());
    let prefix = path.strip_suffix("/metrics").unwrap_or(path);
    format!("{prefix}/metrics/job/{job}/instance/{instance}")
}

fn encode_segment(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

struct Push {
    metrics: Metrics,
    gateway: Receiver,
}

impl Push {
    /// The labels that the gateway sets on every series. It would overwrite the app's labels of the
    /// same names, and then refuse the whole push because of the resulting duplicate series.
    fn group_labels(&self) -> Vec<&str> {
        let path = self.gateway.path();
        let Some(start) = path.find("/metrics/job") else { return Vec::new() };
        // From `job` on, the path alternates between a label's name and its value.
        let group = &path[start + "/metrics/".len()..];
        group.split('/').step_by(2).map(|name| name.trim_end_matches("@base64")).collect()
    }

    async fn push(&self, report: &Report) -> Result {
        let text = self.metrics.render_with(Some(report));
        let text = rename_labels(&text, &self.group_labels());
        let request = Request::put("/").header(CONTENT_TYPE, Metrics::CONTENT_TYPE);
        let reply = self.gateway.send(request.body(text.into())?, FINAL_REQUEST_TIMEOUT).await?;
        // Only the body of a 400 is logged, since it is known to be about the metrics. Another body
        // might quote the URL, which may contain a secret.
        if reply.status() == StatusCode::BAD_REQUEST {
            bail!("it refused them: {:.500}", String::from_utf8_lossy(reply.body()).trim());
        }
        ensure_success(&reply)
    }
}

#[async_trait]
impl Plugin for Push {
    fn name(&self) -> &str {
        SECTION
    }

    fn layer(&self) -> Layer {
        Layer::Telemetry
    }

    async fn report(&self, report: &Report) {
        self.gateway.log_failure("the final metrics", self.push(report).await);
    }
}
