//! The histogram of a server's gRPC calls.

use std::{collections::HashMap, time::Duration};

use igo_core::{App, Result};
use metrics::{Histogram, Key, Label, Level, Metadata, Recorder};
use parking_lot::RwLock;

use super::{Metrics, SECTION, Settings};

const NAME: &str = "rpc_server_call_duration_seconds";
const HELP: &str = "Time from a gRPC call's head to its status.";
/// The label of a method that is not known to exist.
const OTHER: &str = "_OTHER";
/// A proxy may answer for any method, so their number needs a limit.
const MAX_METHODS: usize = 500;

/// The call metrics of one server.
#[derive(Debug)]
pub struct CallMetrics {
    metrics: Metrics,
    plugin: Option<Label>,
    by_method: RwLock<HashMap<Box<str>, Vec<Series>>>,
}

#[derive(Debug)]
struct Series {
    status: &'static str,
    histogram: Histogram,
}

impl CallMetrics {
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
        Ok(Some(Self { metrics, plugin, by_method: RwLock::default() }))
    }

    /// Records one call. The client chooses `method`, so it becomes a label only once a call has
    /// shown that it `exists`.
    pub fn record(&self, method: &str, exists: bool, status: &'static str, duration: Duration) {
        let by_method = self.by_method.read();
        let is_label = by_method.contains_key(method) || (exists && by_method.len() < MAX_METHODS);
        let method = if is_label { method } else { OTHER };
        let mut known = by_method.get(method).into_iter().flatten();
        if let Some(series) = known.find(|series| series.status == status) {
            series.histogram.record(duration);
            return;
        }
        drop(by_method);

        let histogram = self.register(method, status);
        histogram.record(duration);
        self.by_method.write().entry(method.into()).or_default().push(Series { status, histogram });
    }

    fn register(&self, method: &str, status: &'static str) -> Histogram {
        let mut labels = vec![
            Label::new("rpc_system_name", "grpc"),
            Label::new("rpc_method", method.to_owned()),
            Label::new("rpc_response_status_code", status),
        ];
        labels.extend(self.plugin.clone());
        let metadata = Metadata::new("igo", Level::INFO, None);
        self.metrics.histograms.register_histogram(&Key::from_parts(NAME, labels), &metadata)
    }
}
