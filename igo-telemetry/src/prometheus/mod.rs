//! Prometheus metrics, which are scraped while the app runs and pushed when it exits.

mod bounds;
mod calls;
mod figures;
mod jobs;
mod push;
mod requests;
mod series;
mod snapshot;
mod text;

use std::{fmt, sync::Arc, time::Duration};

use igo_core::{App, Handle, Mode, Report, Result, Stage};
use metrics_exporter_prometheus::{
    Matcher, PrometheusBuilder, PrometheusHandle, PrometheusRecorder,
};
use serde::Deserialize;
use tokio::{runtime, time::timeout};

use self::bounds::Bounds;
pub(crate) use self::push::add as add_push;
pub use self::{calls::CallMetrics, jobs::JobMetrics, requests::RequestMetrics};
use crate::process;

const SECTION: &str = "metrics";
/// How often the recorders' upkeep runs. Histograms keep every sample until then, or until they are
/// rendered.
const UPKEEP: Duration = Duration::from_secs(5);
/// The bounds that OpenTelemetry advises for a request's duration, in seconds.
const REQUEST_BUCKETS: [f64; 14] =
    [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0];
const JOB_DURATION: &str = "igo_job_duration_seconds";
const JOB_BUCKETS: [f64; 13] =
    [0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 60.0, 300.0, 900.0, 3600.0];

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    requests: bool,
    buckets: Option<Bounds>,
    push_url: String,
}

/// An app's metrics, for a server that serves them. It is cheap to clone.
///
/// They are igo's own figures, every plugin's gauges, and what the app records through the
/// `metrics` crate. igo-http's admin port serves them as `/metrics`.
///
/// ```
/// use igo_core::{App, Config};
/// use igo_telemetry::Metrics;
///
/// # #[tokio::main] async fn main() -> igo_core::Result {
/// let (_app, metrics) = App::start(Config::default(), async |app| Metrics::of(app)).await?;
/// assert!(metrics.render().contains("igo_ready 1"));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Metrics {
    app: Handle,
    runtime: runtime::Handle,
    /// What the app records through the `metrics` crate.
    recorded: PrometheusHandle,
    /// igo's own histograms, for requests, gRPC calls and jobs.
    histograms: Arc<PrometheusRecorder>,
}

impl Metrics {
    /// The media type of the text that [`render`](Self::render) returns.
    pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

    /// Returns the metrics of `app`. Under `App::run`, the first call installs the global recorder
    /// of the `metrics` crate, unless the program has installed its own.
    ///
    /// # Errors
    ///
    /// Fails if a setting under `metrics` is invalid.
    pub fn of(app: &mut App) -> Result<Self> {
        app.shared(Self::start)
    }

    fn start(app: &mut App) -> Result<Self> {
        let settings: Settings = app.settings(SECTION)?;
        let mut builder = PrometheusBuilder::new();
        if let Some(Bounds(bounds)) = settings.buckets {
            builder = builder.set_buckets(&bounds)?;
        }
        let recorder = builder.build_recorder();
        let histograms = PrometheusBuilder::new()
            .set_buckets(&REQUEST_BUCKETS)?
            .set_buckets_for_metric(Matcher::Full(JOB_DURATION.into()), &JOB_BUCKETS)?
            .build_recorder();
        let metrics = Self {
            app: app.handle(),
            runtime: runtime::Handle::current(),
            recorded: recorder.handle(),
            histograms: Arc::new(histograms),
        };
        if app.mode() == Mode::Run {
            process::install_recorder(recorder);
        }
        tokio::spawn(metrics.clone().upkeep_loop());
        Ok(metrics)
    }

    /// Returns the current value of every metric, in Prometheus's text format.
    pub fn render(&self) -> String {
        self.render_with(self.app.progress().as_ref())
    }

    fn render_with(&self, report: Option<&Report>) -> String {
        let mut own = figures::collect(&self.app, &self.runtime.metrics(), report).encode();
        own.push_str(&self.histograms.handle().render());
        text::merge(&own, &self.recorded.render())
    }

    async fn upkeep_loop(self) {
        while timeout(UPKEEP, self.app.reached(Stage::Stopped)).await.is_err() {
            self.recorded.run_upkeep();
            self.histograms.handle().run_upkeep();
        }
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use igo_core::{__private::declared, Config};

    use super::*;

    #[test]
    fn the_declarations_match_the_code() {
        let read = |config: &Config| config.section::<Settings>(SECTION);
        declared::verify(include_str!("../settings.toml"), SECTION, &Config::default(), read)
            .unwrap();
    }
}
