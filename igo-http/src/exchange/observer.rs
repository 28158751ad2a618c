//! Observability for a request: its id, its line in the access log, its metric and its span.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use hyper::{Method, Request, Response, http::Extensions};
use igo_core::{__private::uses_own_log, App, Result};
#[cfg(feature = "metrics")]
use igo_telemetry::__private::{CallMetrics, RequestMetrics};
use tokio::time::Instant;
use tracing::{Level, Span, level_filters::LevelFilter};

use super::{call_observation::CallObservation, request_id::RequestId, request_span, route::Route};
use crate::{connection::Connection, grpc, probes::Probe, settings::Settings};

/// The status recorded for a request that was dropped before it had a response, as in nginx.
const DROPPED: u16 = 499;
/// A path is truncated to this many bytes in the log and in spans.
const MAX_PATH_BYTES: usize = 200;

/// A server has an observer only if one of these features is on. Otherwise they cost nothing.
pub(crate) struct Observer {
    access_log: bool,
    request_id: bool,
    /// Whether a tracing layer may be interested in igo's spans, which have the level `debug`.
    traces: bool,
    /// Whether the program's own subscriber may read the fields of a span at any level.
    has_other_subscriber: bool,
    /// Empty, but with room for igo's extensions and axum's, so that its clones need not grow.
    roomy_extensions: Extensions,
    #[cfg(feature = "metrics")]
    metrics: Option<RequestMetrics>,
    #[cfg(feature = "metrics")]
    call_metrics: Option<Arc<CallMetrics>>,
}

/// One request. It is logged and counted by `answered` or `dropped`, which are called in its span.
pub(super) struct Observation {
    observer: Arc<Observer>,
    /// Only for the access log and the metrics.
    began: Option<Instant>,
    method: Method,
    /// Only for the access log.
    path: String,
    peer: SocketAddr,
    id: Option<RequestId>,
    /// `None` for a probe, which is neither measured nor traced.
    route: Option<Route>,
    span: Span,
    /// Whether this is a gRPC call, whose own status decides whether its span has failed.
    is_call: bool,
}

impl Observer {
    /// `plugin` is the plugin name of a named server, or `None` for the main server.
    #[cfg_attr(not(feature = "metrics"), allow(unused_variables))]
    pub(crate) fn of(app: &mut App, settings: &Settings, plugin: Option<&str>) -> Result<Self> {
        Ok(Self {
            access_log: settings.access_log,
            request_id: settings.request_id,
            traces: false,
            has_other_subscriber: !uses_own_log(app),
            roomy_extensions: roomy_extensions(),
            #[cfg(feature = "metrics")]
            metrics: RequestMetrics::of(app, plugin)?,
            #[cfg(feature = "metrics")]
            call_metrics: CallMetrics::of(app, plugin)?.map(Arc::new),
        })
    }

    /// Returns `None` if the access log, request ids, metrics and traces are all off.
    pub(crate) fn start(mut self) -> Option<Arc<Self>> {
        self.traces = LevelFilter::current() >= Level::DEBUG;
        let is_needed = self.access_log || self.request_id || self.wants_routes();
        is_needed.then(|| Arc::new(self))
    }

    pub(crate) fn wants_routes(&self) -> bool {
        #[cfg(feature = "metrics")]
        if self.metrics.is_some() {
            return true;
        }
        self.traces
    }

    pub(super) fn begin<B>(
        self: &Arc<Self>,
        request: &mut Request<B>,
        connection: &Connection,
    ) -> Box<Observation> {
        let id = self.request_id.then(|| RequestId::assign(request.headers_mut()));
        let method = request.method().clone();
        let path = request.uri().path();
        let is_probe = Probe::at(&connection.server.settings, &method, path).is_some()
            || grpc::is_health_check(path);
        let path = truncated(path);
        let span = match &id {
            _ if is_probe => Span::none(),
            Some(id) if !self.traces && !self.has_other_subscriber => request_span::with_only(id),
            None if !self.traces => Span::none(),
            _ => request_span::begin(request, path, connection, id.as_ref()),
        };
        let path = if self.access_log { path.to_owned() } else { String::new() };
        let route = (!is_probe && self.wants_routes()).then(Route::default);
        let extensions = request.extensions_mut();
        if extensions.is_empty() {
            *extensions = self.roomy_extensions.clone();
        }
        if let Some(route) = &route {
            extensions.insert(route.clone());
        }
        if let Some(id) = &id {
            extensions.insert(id.clone());
        }
        Box::new(Observation {
            observer: self.clone(),
            began: (self.access_log || route.is_some()).then(Instant::now),
            method,
            path,
            peer: connection.peer,
            id,
            route,
            span,
            is_call: false,
        })
    }
}

/// `Extensions` has no `with_capacity`, but keeps its capacity when it is cleared. With a fourth
/// entry it grows from three places to seven.
fn roomy_extensions() -> Extensions {
    let mut extensions = Extensions::new();
    extensions.insert(0_u8);
    extensions.insert(0_u16);
    extensions.insert(0_u32);
    extensions.insert(0_u64);
    extensions.clear();
    extensions
}

fn truncated(path: &str) -> &str {
    &path[..path.floor_char_boundary(MAX_PATH_BYTES)]
}

impl Observation {
    /// Marks the request as a gRPC call. If it is measured or traced, this returns what observes the
    /// call until its status.
    pub(super) fn begin_call(&mut self, path: &str) -> Option<CallObservation> {
        self.is_call = true;
        let route = self.route.clone()?;
        let call = CallObservation::begin(truncated(path), route, self.span.clone());
        #[cfg(feature = "metrics")]
        let call = call.counted_in(self.observer.call_metrics.clone());
        Some(call)
    }

    pub(super) fn span(&self) -> &Span {
        &self.span
    }

    pub(super) fn answered<B>(&self, response: &mut Response<B>) {
        if let Some(id) = &self.id {
            id.echo_in(response.headers_mut());
        }
        let grpc_status = if self.is_call { grpc::Status::in_head(response) } else { None };
        self.end(response.status().as_u16(), grpc_status);
    }

    /// Ends a request that has got no response.
    pub(super) fn dropped(&self) {
        self.end(DROPPED, None);
    }

    /// `grpc_status` is the status of a call that has ended with the response's head.
    fn end(&self, status: u16, grpc_status: Option<grpc::Status>) {
        let duration = self.began.map(|began| began.elapsed()).unwrap_or_default();
        #[cfg(feature = "metrics")]
        self.count(status, duration);
        if self.observer.traces && !self.span.is_disabled() {
            self.complete_span(status);
        }
        if self.observer.access_log {
            self.log_access(status, grpc_status, duration);
        }
    }

    #[cfg(feature = "metrics")]
    fn count(&self, status: u16, duration: Duration) {
        if let Some(metrics) = &self.observer.metrics
            && let Some(route) = &self.route
        {
            let pattern = route.pattern().unwrap_or_default();
            let method = request_span::method_label(&self.method);
            metrics.record(method, pattern, status, duration);
        }
    }

    fn complete_span(&self, status: u16) {
        let pattern = self.route.as_ref().and_then(Route::pattern);
        request_span::record_response(&self.span, &self.method, pattern, status);
        if status >= 500 && !self.is_call {
            request_span::record_failure(&self.span, &status.to_string());
        }
    }

    fn log_access(&self, status: u16, grpc_status: Option<grpc::Status>, duration: Duration) {
        let Self { method, path, .. } = self;
        tracing::info!(
            target: "igo::access",
            status,
            duration_ms = duration.as_micros() as f64 / 1000.0,
            peer = %self.peer,
            method = method.as_str(),
            path,
            request_id = self.id.as_ref().map(RequestId::as_str),
            grpc_status = grpc_status.map(grpc::Status::name),
            "{method} {path}"
        );
    }
}
