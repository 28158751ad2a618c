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
    let open = |url: Url| {
        let path = with_group(url.uri.path());
        Receiver::new(url.with_path(&path)?, &TlsFiles::default()).map(|gateway| (gateway, path))
    };
    let opened = Url::parse(&push_url).and_then(open);
    let (gateway, path) =
        opened.map_err(|error| app.config().invalid("metrics.push_url", error))?;
    let metrics = Metrics::of(app)?;
    app.add(Push { metrics, gateway, path });
    Ok(())
}

/// Adds a grouping key to a path that has none: the program's name as `job`, and the host's name as
/// `instance`.
fn with_group(path: &str) -> String {
    let path = path.trim_end_matches('/');
    if path.contains("/metrics/job") {
        return path.into();
    }
    let program = PathBuf::from(env::args_os().next().unwrap_or_default());
    let system = rustix::system::uname();
    let [job, instance] = [
        program.file_name().unwrap_or_default().to_string_lossy(),
        system.nodename().to_string_lossy(),
    ]
    .map(|label| utf8_percent_encode(&label, NON_ALPHANUMERIC).to_string());
    let prefix = path.strip_suffix("/metrics").unwrap_or(path);
    format!("{prefix}/metrics/job/{job}/instance/{instance}")
}

struct Push {
    metrics: Metrics,
    gateway: Receiver,
    path: String,
}

impl Push {
    /// The labels that the gateway sets on every series. It would overwrite the app's labels of the
    /// same names, and then refuse the whole push because of the resulting duplicate series.
    fn group_labels(&self) -> Vec<&str> {
        let group =
            self.path.find("/metrics/job").map_or("", |at| &self.path[at + "/metrics/".len()..]);
        group.split('/').step_by(2).map(|name| name.trim_end_matches("@base64")).collect()
    }

    async fn push(&self, report: &Report) -> Result {
        let figures = rename_labels(&self.metrics.render_with(Some(report)), &self.group_labels());
        let request = Request::put("/").header(CONTENT_TYPE, Metrics::CONTENT_TYPE);
        let reply = self.gateway.send(request.body(figures.into())?, FINAL_REQUEST_TIMEOUT).await?;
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
