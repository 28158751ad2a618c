//! Observability for a request: its id, its line in the access log, its metric and its span.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use hyper::{Method, Request, Response};
use igo_core::{App, Result};
#[cfg(feature = "metrics")]
use igo_telemetry::__private::RequestMetrics;
#[cfg(feature = "otel")]
use igo_telemetry::{
    __private::continue_trace, opentelemetry::trace::TraceContextExt,
    tracing_opentelemetry::OpenTelemetrySpanExt,
};
use tokio::time::Instant;
use tracing::{Level, Span, field::Empty, level_filters::LevelFilter};

use super::{
    request_id::{self, RequestId},
    route::Route,
};
use crate::{connection::Connection, probes::Probe, settings::Settings};

/// The status recorded for a request that was dropped before it had a response, as in nginx.
const DROPPED: u16 = 499;
/// A path is truncated to this many bytes in the log and in spans.
const MAX_PATH_BYTES: usize = 200;
const STANDARD_METHODS: [&str; 9] =
    ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "CONNECT", "TRACE"];

/// A server has an observer only if one of these features is on. Otherwise they cost nothing.
pub(crate) struct Observer {
    access_log: bool,
    request_id: bool,
    /// Whether a tracing layer may be interested in igo's spans, which have the level `debug`.
    traces: bool,
    #[cfg(feature = "metrics")]
    metrics: Option<RequestMetrics>,
}

/// One request. It is logged and counted when this is dropped.
pub(super) struct Observation {
    observer: Arc<Observer>,
    began: Instant,
    method: Method,
    /// Only for the access log.
    path: String,
    peer: SocketAddr,
    id: Option<RequestId>,
    /// `None` for a probe, which is neither measured nor traced.
    route: Option<Route>,
    span: Span,
    status: u16,
}

impl Observer {
    /// `plugin` is the plugin name of a named server, or `None` for the main server.
    #[cfg_attr(not(feature = "metrics"), allow(unused_variables))]
    pub(crate) fn of(app: &mut App, settings: &Settings, plugin: Option<&str>) -> Result<Self> {
        Ok(Self {
            access_log: settings.access_log,
            request_id: settings.request_id,
            traces: false,
            #[cfg(feature = "metrics")]
            metrics: RequestMetrics::of(app, plugin)?,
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
    ) -> Observation {
        let id = self.request_id.then(|| RequestId::assign(request.headers_mut()));
        let method = request.method().clone();
        let path = request.uri().path();
        let is_probe = Probe::at(&connection.server.settings, &method, path).is_some();
        let path = &path[..path.floor_char_boundary(MAX_PATH_BYTES)];
        let span = if !is_probe && (self.traces || self.request_id) {
            span(request, path, connection, id.as_ref())
        } else {
            Span::none()
        };
        let path = if self.access_log { path.to_owned() } else { String::new() };
        let route = (!is_probe && self.wants_routes()).then(Route::default);
        if let Some(route) = &route {
            request.extensions_mut().insert(route.clone());
        }
        if let Some(id) = &id {
            request.extensions_mut().insert(id.clone());
        }
        Observation {
            observer: self.clone(),
            began: Instant::now(),
            method,
            path,
            peer: connection.peer,
            id,
            route,
            span,
            status: DROPPED,
        }
    }
}

/// The field names follow OpenTelemetry's conventions for an HTTP server.
fn span<B>(
    request: &Request<B>,
    path: &str,
    connection: &Connection,
    id: Option<&RequestId>,
) -> Span {
    macro_rules! at_level {
        ($level:expr) => {
            tracing::span!(
                target: "igo::span",
                parent: None,
                $level,
                "request",
                request_id = id.map(RequestId::as_str),
                otel.name = span_name(request.method()),
                otel.kind = "server",
                otel.status_code = Empty,
                http.request.method = method_label(request.method()),
                http.route = Empty,
                http.response.status_code = Empty,
                url.path = path,
                url.scheme = connection.server.scheme(),
                network.peer.address = %connection.peer.ip().to_canonical(),
            )
        };
    }
    // A span that carries the id has the level `error`, so that it passes every filter that any of
    // the request's log lines passes.
    let span = if id.is_some() { at_level!(Level::ERROR) } else { at_level!(Level::DEBUG) };
    #[cfg(feature = "otel")]
    continue_trace(&span, request.headers());
    span
}

fn standard_name(method: &Method) -> Option<&'static str> {
    STANDARD_METHODS.into_iter().find(|name| method == name)
}

/// Maps non-standard methods to `_OTHER`. A client can make up any number of methods, and each
/// would create a new metric series.
fn method_label(method: &Method) -> &'static str {
    standard_name(method).unwrap_or("_OTHER")
}

fn span_name(method: &Method) -> &'static str {
    standard_name(method).unwrap_or("HTTP")
}

impl Observation {
    pub(super) fn span(&self) -> &Span {
        &self.span
    }

    pub(super) fn answered<B>(mut self, response: &mut Response<B>) {
        self.status = response.status().as_u16();
        if let Some(RequestId(id)) = &self.id {
            response.headers_mut().entry(request_id::HEADER).or_insert_with(|| id.clone());
        }
    }

    #[cfg(feature = "metrics")]
    fn count(&self, duration: Duration) {
        if let Some(metrics) = &self.observer.metrics
            && let Some(route) = &self.route
        {
            let pattern = route.pattern().unwrap_or_default();
            metrics.record(method_label(&self.method), pattern, self.status, duration);
        }
    }

    fn complete_span(&self) {
        let pattern = self.route.as_ref().and_then(Route::pattern);
        // Once a span has started, setting its field `otel.name` has no effect.
        #[cfg(feature = "otel")]
        if let Some(pattern) = pattern {
            let name = format!("{} {pattern}", span_name(&self.method));
            self.span.context().span().update_name(name);
        }
        self.span.record("http.route", pattern);
        self.span.record("http.response.status_code", i64::from(self.status));
        self.span.record("otel.status_code", (self.status >= 500).then_some("error"));
    }

    fn log_access(&self, duration: Duration) {
        let Self { method, path, status, .. } = self;
        tracing::info!(
            target: "igo::access",
            status,
            duration_ms = duration.as_micros() as f64 / 1000.0,
            peer = %self.peer,
            method = method.as_str(),
            path,
            request_id = self.id.as_ref().map(RequestId::as_str),
            "{method} {path}"
        );
    }
}

impl Drop for Observation {
    fn drop(&mut self) {
        let duration = self.began.elapsed();
        #[cfg(feature = "metrics")]
        self.count(duration);
        if self.observer.traces && !self.span.is_disabled() {
            self.complete_span();
        }
        if self.observer.access_log {
            self.log_access(duration);
        }
    }
}
