//! Figures for Prometheus: scraped while the app lives, pushed when it ends.

use std::{collections::BTreeMap, env, path::PathBuf};

use axum::{extract::State, response::IntoResponse};
use hyper::{Method, header::CONTENT_TYPE};
use igo_core::{App, Handle, Layer, Mode, Plugin, Report, Result, Stage, async_trait};
use metrics::{Label, describe_gauge, gauge};
use metrics_exporter_prometheus::PrometheusBuilder;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::{
    client::{PATIENCE, Receiver},
    process,
};

const NAME: &str = "metrics";
const TEXT_FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";
const STAGES: [Stage; 6] = [
    Stage::Starting,
    Stage::Ready,
    Stage::Delaying,
    Stage::Draining,
    Stage::Closing,
    Stage::Stopped,
];

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    push_url: Option<String>,
}

pub(super) fn add(app: &mut App, is_scraped: bool) -> Result {
    let push_url = app.settings::<Settings>(NAME)?.push_url.filter(|url| !url.is_empty());
    let read_by_somebody = push_url.is_some() || is_scraped;
    if app.mode() == Mode::Run && read_by_somebody {
        process::install();
    }
    if let Some(url) = push_url.filter(|_| !app.has_plugin(NAME)) {
        let gateway = Receiver::new(app.config(), "metrics.push_url", &with_group(url))?;
        app.add(Push { app: app.handle(), gateway });
    }
    Ok(())
}

/// A bare Pushgateway address gets this program as the job, and this host as the instance.
fn with_group(url: String) -> String {
    if url.contains("/metrics/job") {
        return url;
    }
    let program = PathBuf::from(env::args_os().next().unwrap_or_default());
    let system = rustix::system::uname();
    let [job, instance] = [
        program.file_name().unwrap_or_default().to_string_lossy(),
        system.nodename().to_string_lossy(),
    ]
    .map(|label| utf8_percent_encode(&label, NON_ALPHANUMERIC).to_string());
    format!("{}/metrics/job/{job}/instance/{instance}", url.trim_end_matches('/'))
}

pub(super) async fn scrape(State(app): State<Handle>) -> impl IntoResponse {
    ([(CONTENT_TYPE, TEXT_FORMAT)], render(&app, app.progress().as_ref()))
}

/// igo's own figures are worked out when asked for, so they cost a request nothing.
fn render(app: &Handle, report: Option<&Report>) -> String {
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || {
        record_state(app);
        report.into_iter().for_each(record_shutdown);
    });
    let own = process::render();
    recorder.handle().render() + &own.unwrap_or_default()
}

fn record_state(app: &Handle) {
    set("ready", "1 while the readiness probe passes.", None, app.is_ready().into());
    for stage in STAGES {
        let label = Label::new("stage", format!("{stage:?}").to_lowercase());
        set(
            "stage",
            "1 for the stage that the app is in.",
            Some(label),
            (app.stage() == stage).into(),
        );
    }
    let mut in_flight = BTreeMap::new();
    for (plugin, gauges) in app.gauges() {
        for gauge in gauges {
            set(gauge.name, gauge.help, Some(Label::new("plugin", plugin.clone())), gauge.value);
        }
        in_flight.insert(plugin, 0.0);
    }
    for item in app.in_flight() {
        *in_flight.entry(item.owner).or_default() += 1.0;
    }
    for (owner, count) in in_flight {
        let help = "Unfinished items, by plugin, tracker or worker.";
        set("in_flight", help, Some(Label::new("plugin", owner)), count);
    }
}

fn record_shutdown(report: &Report) {
    let seconds = report.duration.as_secs_f64();
    set("shutdown_duration_seconds", "Time since the shutdown began.", None, seconds);
    set("shutdown_exit_code", "The exit code as it stands.", None, report.exit_code.into());
    set("shutdown_cut", "Items unfinished when time ran out.", None, report.cut.total as f64);
    for (phase, duration) in &report.phases {
        let label = Some(Label::new("phase", phase.to_string()));
        set(
            "shutdown_phase_duration_seconds",
            "Time in each phase.",
            label,
            duration.as_secs_f64(),
        );
    }
}

fn set(name: &str, help: &'static str, label: Option<Label>, value: f64) {
    let name = format!("igo_{name}");
    describe_gauge!(name.clone(), help);
    gauge!(name, Vec::from_iter(label)).set(value);
}

struct Push {
    app: Handle,
    gateway: Receiver,
}

#[async_trait]
impl Plugin for Push {
    fn name(&self) -> &str {
        NAME
    }

    fn layer(&self) -> Layer {
        Layer::Telemetry
    }

    async fn report(&self, report: &Report) {
        let figures = render(&self.app, Some(report));
        self.gateway.send("the final metrics", Method::PUT, TEXT_FORMAT, figures, PATIENCE).await;
    }
}

#[cfg(test)]
mod tests {
    use igo_core::{Config, config::declared};

    use super::*;

    #[test]
    fn the_declarations_match_the_code() {
        let read = |config: &Config| config.section::<Settings>(NAME);
        declared::verify(include_str!("../settings.toml"), NAME, &Config::default(), read).unwrap();
    }
}
