//! The series of one server's histogram.

use std::{collections::HashMap, time::Duration};

use igo_core::{App, Result};
use metrics::{Histogram, Key, Label, Level, Metadata, Recorder};
use parking_lot::RwLock;

use super::{Metrics, SECTION, Settings};

/// Each series belongs to a route or a method, and an `Outcome` tells it from the others of that.
#[derive(Debug)]
pub(super) struct Series<Outcome> {
    name: &'static str,
    metrics: Metrics,
    plugin: Option<Label>,
    /// Finding a series here is far cheaper than building its key. A route has few, so a list is
    /// enough.
    by_route: RwLock<HashMap<Box<str>, Histograms<Outcome>>>,
}

type Histograms<Outcome> = Vec<(Outcome, Histogram)>;

impl<Outcome: PartialEq> Series<Outcome> {
    /// Returns `None` unless `metrics.requests` is on. A named server passes its `plugin` name,
    /// which becomes a label.
    pub(super) fn of(
        app: &mut App,
        name: &'static str,
        help: &'static str,
        plugin: Option<&str>,
    ) -> Result<Option<Self>> {
        let settings: Settings = app.settings(SECTION)?;
        if !settings.requests {
            return Ok(None);
        }
        let metrics = Metrics::of(app)?;
        metrics.histograms.describe_histogram(name.into(), None, help.into());
        let plugin = plugin.map(|plugin| Label::new("plugin", plugin.to_owned()));
        Ok(Some(Self { name, metrics, plugin, by_route: RwLock::default() }))
    }

    pub(super) fn has_route(&self, route: &str) -> bool {
        self.by_route.read().contains_key(route)
    }

    pub(super) fn routes(&self) -> usize {
        self.by_route.read().len()
    }

    /// Records one sample. `labels` is called only for a new series.
    pub(super) fn record(
        &self,
        route: &str,
        outcome: Outcome,
        duration: Duration,
        labels: impl FnOnce() -> [Label; 3],
    ) {
        let by_route = self.by_route.read();
        let mut known = by_route.get(route).into_iter().flatten();
        if let Some((_, histogram)) = known.find(|(known, _)| *known == outcome) {
            histogram.record(duration);
            return;
        }
        drop(by_route);

        let labels: Vec<_> = labels().into_iter().chain(self.plugin.clone()).collect();
        let metadata = Metadata::new("igo", Level::INFO, None);
        let key = Key::from_parts(self.name, labels);
        let histogram = self.metrics.histograms.register_histogram(&key, &metadata);
        histogram.record(duration);
        self.by_route.write().entry(route.into()).or_default().push((outcome, histogram));
    }
}
