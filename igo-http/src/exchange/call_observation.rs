//! Measures and traces a gRPC call. Its HTTP status is 200 even if it fails, and its own status may
//! come long after the response's head.

#[cfg(feature = "metrics")]
use std::sync::Arc;
use std::thread;

#[cfg(feature = "metrics")]
use igo_telemetry::__private::CallMetrics;
use tokio::time::Instant;
use tracing::Span;

use super::{request_span, route::Route};
use crate::grpc::Status;

/// One call. It is counted when this is dropped, which also lets its request's span end.
#[cfg_attr(not(feature = "metrics"), allow(dead_code))]
pub(super) struct CallObservation {
    #[cfg(feature = "metrics")]
    metrics: Option<Arc<CallMetrics>>,
    began: Instant,
    /// The request's path, which is `/package.Service/Method`.
    path: String,
    route: Route,
    span: Span,
    status: Status,
}

impl CallObservation {
    pub(super) fn begin(path: &str, route: Route, span: Span) -> Self {
        Self {
            #[cfg(feature = "metrics")]
            metrics: None,
            began: Instant::now(),
            path: path.to_owned(),
            route,
            span,
            // A call that never gets a status was dropped with its client.
            status: Status::CANCELLED,
        }
    }

    #[cfg(feature = "metrics")]
    pub(super) fn counted_in(mut self, metrics: Option<Arc<CallMetrics>>) -> Self {
        self.metrics = metrics;
        self
    }

    pub(super) fn end(mut self, status: Status) {
        self.status = status;
    }

    fn method(&self) -> &str {
        self.path.trim_start_matches('/')
    }

    #[cfg(feature = "metrics")]
    fn count(&self) {
        let Some(metrics) = &self.metrics else { return };
        // A call gets these statuses even if its method is made up.
        let proves_nothing = matches!(
            self.status,
            Status::UNIMPLEMENTED | Status::UNAUTHENTICATED | Status::CANCELLED
        );
        let exists = !proves_nothing || self.route.pattern() == Some(&self.path);
        metrics.record(self.method(), exists, self.status.name(), self.began.elapsed());
    }

    fn complete_span(&self) {
        // A span ends when it is last left.
        let _entered = self.span.enter();
        self.span.record("rpc.system.name", "grpc");
        self.span.record("rpc.method", self.method());
        self.span.record("rpc.response.status_code", self.status.name());
        if self.status.blames_the_server() {
            request_span::record_failure(&self.span, self.status.name());
        }
    }
}

impl Drop for CallObservation {
    fn drop(&mut self) {
        // A panic in a stream's body drops the call, and its client is not to blame for that.
        if thread::panicking() {
            self.status = Status::INTERNAL;
        }
        #[cfg(feature = "metrics")]
        self.count();
        self.complete_span();
    }
}
