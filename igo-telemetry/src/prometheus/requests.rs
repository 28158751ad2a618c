//! The histogram of a server's requests.

use std::time::Duration;

use igo_core::{App, Result};
use metrics::Label;

use super::series::Series;

const NAME: &str = "http_server_request_duration_seconds";
const HELP: &str = "Time from a request's head to its reply's head.";

/// The request metrics of one server.
#[derive(Debug)]
pub struct RequestMetrics {
    /// By status and method.
    series: Series<(u16, &'static str)>,
}

impl RequestMetrics {
    /// Returns `None` unless `metrics.requests` is on. A named server passes its `plugin` name,
    /// which becomes a label.
    pub fn of(app: &mut App, plugin: Option<&str>) -> Result<Option<Self>> {
        Ok(Series::of(app, NAME, HELP, plugin)?.map(|series| Self { series }))
    }

    /// Records one request. Each new combination of method, route and status creates a series, so
    /// do not pass values that a client can choose freely.
    pub fn record(&self, method: &'static str, route: &str, status: u16, duration: Duration) {
        self.series.record(route, (status, method), duration, || {
            [
                Label::new("http_request_method", method),
                Label::new("http_route", route.to_owned()),
                Label::new("http_response_status_code", status.to_string()),
            ]
        });
    }
}
