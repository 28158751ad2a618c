//! The histogram of durable jobs.

use std::time::Duration;

use igo_core::{App, Result};
use metrics::{Histogram, Key, Label, Level, Metadata, Recorder};

use super::{JOB_DURATION, Metrics};

/// The metrics of one kind of job.
#[derive(Debug)]
pub struct JobMetrics {
    succeeded: Histogram,
    failed: Histogram,
}

impl JobMetrics {
    /// Registers the histograms of the job `name`. The label is called `name`, since Prometheus
    /// reserves `job`.
    pub fn of(app: &mut App, name: &'static str) -> Result<Self> {
        let recorder = Metrics::of(app)?.histograms;
        recorder.describe_histogram(JOB_DURATION.into(), None, "Time that an attempt took.".into());
        let register = |outcome: &'static str| {
            let labels = vec![Label::new("name", name), Label::new("outcome", outcome)];
            let metadata = Metadata::new("igo", Level::INFO, None);
            recorder.register_histogram(&Key::from_parts(JOB_DURATION, labels), &metadata)
        };
        Ok(Self { succeeded: register("ok"), failed: register("error") })
    }

    /// Counts one attempt.
    pub fn record(&self, has_failed: bool, duration: Duration) {
        let histogram = if has_failed { &self.failed } else { &self.succeeded };
        histogram.record(duration);
    }
}
