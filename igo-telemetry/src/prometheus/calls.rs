//! The histogram of a server's gRPC calls.

use std::time::Duration;

use igo_core::{App, Result};
use metrics::Label;

use super::series::Series;

const NAME: &str = "rpc_server_call_duration_seconds";
const HELP: &str = "Time from a gRPC call's head to its status.";
/// The label of a method that is not known to exist.
const OTHER: &str = "_OTHER";
/// A proxy may answer for any method, so their number needs a limit.
const MAX_METHODS: usize = 500;

/// The call metrics of one server.
#[derive(Debug)]
pub struct CallMetrics {
    /// By status.
    series: Series<&'static str>,
}

impl CallMetrics {
    /// Returns `None` unless `metrics.requests` is on. A named server passes its `plugin` name,
    /// which becomes a label.
    pub fn of(app: &mut App, plugin: Option<&str>) -> Result<Option<Self>> {
        Ok(Series::of(app, NAME, HELP, plugin)?.map(|series| Self { series }))
    }

    /// Records one call. The client chooses `method`, so it becomes a label only once a call has
    /// shown that it `exists`.
    pub fn record(&self, method: &str, exists: bool, status: &'static str, duration: Duration) {
        let is_label =
            self.series.has_route(method) || (exists && self.series.routes() < MAX_METHODS);
        let method = if is_label { method } else { OTHER };
        self.series.record(method, status, duration, || {
            [
                Label::new("rpc_system_name", "grpc"),
                Label::new("rpc_method", method.to_owned()),
                Label::new("rpc_response_status_code", status),
            ]
        });
    }
}
