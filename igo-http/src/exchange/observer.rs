//! Observability for a request: its id, its line in the access log, its metric and its span.

use std::{net::SocketAddr, sync::Arc};

use hyper::{Method, Request, Response};
use igo_core::{App, Result};
#[cfg(feature = "metrics")]
use igo_telemetry::RequestMetrics;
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
const SHOWN_PATH: usize = 200;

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
        (self.access_log || self.request_id || self.wants_routes()).then(|| Arc::new(self))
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
        let (method, path) = (request.method().clone(), request.uri().path());
        let is_probe = Probe::at(&connection.server.settings, &method, path).is_some();
        let path = &path[..path.floor_char_boundary(SHOWN_PATH)];
        let span = match !is_probe && (self.traces || self.request_id) {
            true => span(request, path, connection, id.as_ref()),
            false => Span::none(),
        };
        let path = if self.access_log { path.to_owned() } else { String::new() };
        let route = (!is_probe && self.wants_routes()).then(Route::default);
        if let Some(route) = &route {
            request.extensions_mut().insert(route.clone());
        }
        if let Some(id) = &id {
            request.extensions_mut().insert(id.clone());
        }
        let (observer, began, peer) = (self.clone(), Instant::now(), connection.peer);
        Observation { observer, began, method, path, peer, id, route, span, status: DROPPED }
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
                http.request.method = standard_name(request.method()),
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
    igo_telemetry::continue_trace(&span, request.headers());
    span
}

/// Maps non-standard methods to `_OTHER`. A client can make up any number of methods, and each
/// would create a new metric series.
fn standard_name(method: &Method) -> &'static str {
    let standard = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "CONNECT", "TRACE"];
    standard.into_iter().find(|name| method == name).unwrap_or("_OTHER")
}

fn span_name(method: &Method) -> &'static str {
    Some(standard_name(method)).filter(|name| *name != "_OTHER").unwrap_or("HTTP")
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
}

impl Drop for Observation {
    fn drop(&mut self) {
        let Self { observer, method, path, status, span, .. } = &*self;
        let duration = self.began.elapsed();
        let pattern = self.route.as_ref().and_then(Route::pattern);
        #[cfg(feature = "metrics")]
        if let Some(metrics) = observer.metrics.as_ref().filter(|_| self.route.is_some()) {
            metrics.record(standard_name(method), pattern.unwrap_or_default(), *status, duration);
        }
        if observer.traces && !span.is_disabled() {
            #[cfg(feature = "otel")]
            if let Some(route) = pattern {
                igo_telemetry::rename_span(span, format!("{} {route}", span_name(method)));
            }
            span.record("http.route", pattern)
                .record("http.response.status_code", i64::from(*status));
            span.record("otel.status_code", (*status >= 500).then_some("error"));
        }
        if observer.access_log {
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
}
