//! The histogram of a server's requests.

use std::{collections::HashMap, time::Duration};

use igo_core::{App, Result};
use metrics::{Histogram, Key, Label, Level, Metadata, Recorder};
use parking_lot::RwLock;

use super::{Metrics, SECTION, Settings};

const NAME: &str = "http_server_request_duration_seconds";
const HELP: &str = "Time from a request's head to its reply's head.";

/// The request metrics of one server.
#[derive(Debug)]
pub struct RequestMetrics {
    metrics: Metrics,
    plugin: Option<Label>,
    /// Finding a series here is far cheaper than building its key. A route has few, so a list is
    /// enough.
    by_route: RwLock<HashMap<Box<str>, Vec<Series>>>,
}

#[derive(Debug)]
struct Series {
    method: &'static str,
    status: u16,
    histogram: Histogram,
}

impl RequestMetrics {
    /// Returns `None` unless `metrics.requests` is on. A named server passes its `plugin` name,
    /// which becomes a label.
    pub fn of(app: &mut App, plugin: Option<&str>) -> Result<Option<Self>> {
        let settings: Settings = app.settings(SECTION)?;
        if !settings.requests {
            return Ok(None);
        }
        let metrics = Metrics::of(app)?;
        metrics.histograms.describe_histogram(NAME.into(), None, HELP.into());
        let plugin = plugin.map(|plugin| Label::new("plugin", plugin.to_owned()));
        Ok(Some(Self { metrics, plugin, by_route: RwLock::default() }))
    }

    /// Records one request. Each new combination of method, route and status creates a series, so
    /// do not pass values that a client can choose freely.
    pub fn record(&self, method: &'static str, route: &str, status: u16, duration: Duration) {
        let by_route = self.by_route.read();
        let mut known = by_route.get(route).into_iter().flatten();
        if let Some(series) =
            known.find(|series| series.method == method && series.status == status)
        {
            series.histogram.record(duration);
            return;
        }
        drop(by_route);

        let histogram = self.register(method, route, status);
        histogram.record(duration);
        let series = Series { method, status, histogram };
        self.by_route.write().entry(route.into()).or_default().push(series);
    }

    fn register(&self, method: &'static str, route: &str, status: u16) -> Histogram {
        let mut labels = vec![
            Label::new("http_request_method", method),
            Label::new("http_route", route.to_owned()),
            Label::new("http_response_status_code", status.to_string()),
        ];
        labels.extend(self.plugin.clone());
        let metadata = Metadata::new("igo", Level::INFO, None);
        self.metrics.histograms.register_histogram(&Key::from_parts(NAME, labels), &metadata)
    }
}
