//! The histogram of a server's requests.

use std::{collections::HashMap, time::Duration};

use igo_core::{App, Result};
use metrics::{Histogram, Key, Label, Level, Metadata, Recorder};
use parking_lot::RwLock;

use super::{Metrics, SECTION, Settings};

const NAME: &str = "http_server_request_duration_seconds";
const HELP: &str = "Time from a request's head to its reply's head.";

/// The histograms of one route, by method and status. A route has few, so a list is enough.
type Series = Vec<((&'static str, u16), Histogram)>;

/// The request metrics of one server. This is for igo-http, and may change in any release.
#[derive(Debug)]
pub struct RequestMetrics {
    metrics: Metrics,
    plugin: Option<Label>,
    /// Finding a series here is far cheaper than building its key.
    by_route: RwLock<HashMap<Box<str>, Series>>,
}

impl RequestMetrics {
    /// Returns `None` unless `metrics.requests` is on. A named server passes its `plugin` name,
    /// which becomes a label.
    pub fn of(app: &mut App, plugin: Option<&str>) -> Result<Option<Self>> {
        if !app.settings::<Settings>(SECTION)?.requests {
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
        if let Some((_, series)) = known.find(|(key, _)| *key == (method, status)) {
            return series.record(duration);
        }
        drop(by_route);

        let labels = [
            Label::new("http_request_method", method),
            Label::new("http_route", route.to_owned()),
            Label::new("http_response_status_code", status.to_string()),
        ];
        let key =
            Key::from_parts(NAME, Vec::from_iter(labels.into_iter().chain(self.plugin.clone())));
        let metadata = Metadata::new("igo", Level::INFO, None);
        let series = self.metrics.histograms.register_histogram(&key, &metadata);
        series.record(duration);
        self.by_route.write().entry(route.into()).or_default().push(((method, status), series));
    }
}
