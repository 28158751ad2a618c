//! A set of metric values, and its encoding in Prometheus's text format.
//!
//! A recorder cannot stand in for this: the `metrics` crate's counters hold only integers, and some
//! of igo's totals are in seconds.

use std::collections::BTreeMap;

use metrics::{Key, Label};
use metrics_exporter_prometheus::{
    LabelSet,
    formatting::{sanitize_metric_name, write_help_line, write_metric_line, write_type_line},
};

#[derive(Default)]
pub(super) struct Snapshot {
    families: BTreeMap<String, Family>,
}

/// All the series of one name. The first of them decides the kind and the help.
struct Family {
    kind: Kind,
    help: &'static str,
    series: BTreeMap<Option<Label>, f64>,
}

#[derive(Clone, Copy)]
enum Kind {
    Counter,
    Gauge,
}

/// What a metric is, apart from its values.
pub(super) struct Metric<'a> {
    name: &'a str,
    kind: Kind,
    help: &'static str,
}

impl<'a> Metric<'a> {
    pub(super) fn counter(name: &'a str, help: &'static str) -> Self {
        Self { name, kind: Kind::Counter, help }
    }

    pub(super) fn gauge(name: &'a str, help: &'static str) -> Self {
        Self { name, kind: Kind::Gauge, help }
    }
}

impl Snapshot {
    /// Sets the value of a metric that has no labels.
    pub(super) fn set(&mut self, metric: &Metric<'_>, value: f64) {
        self.family(metric).series.insert(None, value);
    }

    pub(super) fn set_labelled(&mut self, metric: &Metric<'_>, label: Label, value: f64) {
        self.family(metric).series.insert(Some(label), value);
    }

    fn family(&mut self, metric: &Metric<'_>) -> &mut Family {
        let &Metric { name, kind, help } = metric;
        let entry = self.families.entry(sanitize_metric_name(name));
        entry.or_insert_with(|| Family { kind, help, series: BTreeMap::new() })
    }

    /// As in the exporter's own text, a blank line ends each family.
    pub(super) fn encode(&self) -> String {
        let mut text = String::new();
        for (name, family) in &self.families {
            let kind = match family.kind {
                Kind::Counter => "counter",
                Kind::Gauge => "gauge",
            };
            write_help_line(&mut text, name, None, None, family.help);
            write_type_line(&mut text, name, None, None, kind);
            for (label, value) in &family.series {
                let key = Key::from_parts(name.clone(), Vec::from_iter(label.clone()));
                let labels = LabelSet::from_key_and_global(&key, &Default::default());
                write_metric_line::<&str, _>(&mut text, name, None, &labels, None, value, None);
            }
            text.push('\n');
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use metrics::{describe_gauge, gauge, with_local_recorder};
    use metrics_exporter_prometheus::PrometheusBuilder;

    use super::*;

    #[test]
    fn a_counter_can_hold_a_fraction() {
        let waited = Metric::counter("waited_seconds_total", "Unlike the idle_total gauge");
        let mut snapshot = Snapshot::default();
        snapshot.set_labelled(&waited, Label::new("plugin", "a"), 0.25);
        snapshot.set_labelled(&waited, Label::new("plugin", "b"), 3.0);
        let expected = "# HELP waited_seconds_total Unlike the idle_total gauge\n\
                        # TYPE waited_seconds_total counter\n\
                        waited_seconds_total{plugin=\"a\"} 0.25\n\
                        waited_seconds_total{plugin=\"b\"} 3\n\n";
        assert_eq!(snapshot.encode(), expected);
    }

    #[test]
    fn a_gauge_with_awkward_text_is_encoded_as_the_exporter_would() {
        const NAME: &str = "queue-depth";
        const HELP: &str = "Two\nlines, and a \\.";
        let label = Label::new("plugin", "a \"b\"\n");
        let mut snapshot = Snapshot::default();
        snapshot.set_labelled(&Metric::gauge(NAME, HELP), label.clone(), 1.5);

        let recorder = PrometheusBuilder::new().build_recorder();
        with_local_recorder(&recorder, || {
            describe_gauge!(NAME, HELP);
            gauge!(NAME, vec![label]).set(1.5);
        });
        assert_eq!(snapshot.encode(), recorder.handle().render());
    }
}
