//! The tracing span of a request. Its field names follow OpenTelemetry's conventions for an HTTP
//! server, and for gRPC.

use hyper::{Method, Request, header::HOST, http::uri::Authority};
#[cfg(feature = "otel")]
use igo_telemetry::{
    __private::continue_trace, opentelemetry::trace::TraceContextExt,
    tracing_opentelemetry::OpenTelemetrySpanExt,
};
use tracing::{Level, Span, field::Empty};

use super::RequestId;
use crate::connection::Connection;

/// No DNS name is longer.
const MAX_HOST_BYTES: usize = 255;
const STANDARD_METHODS: [&str; 9] =
    ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "CONNECT", "TRACE"];

pub(super) fn begin<B>(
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
                server.address = Empty,
                server.port = Empty,
                rpc.system.name = Empty,
                rpc.method = Empty,
                rpc.response.status_code = Empty,
                "error.type" = Empty,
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

/// Records the host that the client has asked for.
pub(super) fn record_host<B>(span: &Span, request: &Request<B>) {
    let in_header = || Authority::try_from(request.headers().get(HOST)?.as_bytes()).ok();
    if let Some(authority) = request.uri().authority().cloned().or_else(in_header)
        && authority.host().len() <= MAX_HOST_BYTES
    {
        span.record("server.address", authority.host().trim_matches(['[', ']']));
        span.record("server.port", authority.port_u16().map(i64::from));
    }
}

#[cfg_attr(not(feature = "otel"), allow(unused_variables))]
pub(super) fn record_response(span: &Span, method: &Method, route: Option<&str>, status: u16) {
    // Once a span has started, setting its field `otel.name` has no effect.
    #[cfg(feature = "otel")]
    if let Some(route) = route {
        span.context().span().update_name(format!("{} {route}", span_name(method)));
    }
    span.record("http.route", route);
    span.record("http.response.status_code", i64::from(status));
}

pub(super) fn record_failure(span: &Span, error_type: &str) {
    span.record("otel.status_code", "error");
    span.record("error.type", error_type);
}

fn standard_name(method: &Method) -> Option<&'static str> {
    STANDARD_METHODS.into_iter().find(|name| method == name)
}

/// Maps non-standard methods to `_OTHER`. A client can make up any number of methods, and each
/// would create a new metric series.
pub(super) fn method_label(method: &Method) -> &'static str {
    standard_name(method).unwrap_or("_OTHER")
}

fn span_name(method: &Method) -> &'static str {
    standard_name(method).unwrap_or("HTTP")
}
