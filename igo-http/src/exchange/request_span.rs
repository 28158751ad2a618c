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
/// The level of a span that carries the id. It passes every filter that any of the request's log
/// lines passes.
const WITH_ID: Level = Level::ERROR;

pub(super) fn begin<B>(
    request: &Request<B>,
    path: &str,
    connection: &Connection,
    id: Option<&RequestId>,
) -> Span {
    let authority = authority(request);
    macro_rules! at_level {
        ($level:expr $(, $id_field:ident = $id:expr)?) => {
            tracing::span!(
                target: "igo::span",
                parent: None,
                $level,
                "request",
                $($id_field = $id,)?
                otel.name = span_name(request.method()),
                otel.kind = "server",
                otel.status_code = Empty,
                http.request.method = method_label(request.method()),
                http.route = Empty,
                http.response.status_code = Empty,
                url.path = path,
                url.scheme = connection.server.scheme(),
                network.peer.address = %connection.peer.ip().to_canonical(),
                server.address = authority.as_ref().map(|it| it.host().trim_matches(['[', ']'])),
                server.port = authority.as_ref().and_then(Authority::port_u16).map(i64::from),
                rpc.system.name = Empty,
                rpc.method = Empty,
                rpc.response.status_code = Empty,
                "error.type" = Empty,
            )
        };
    }
    let span = match id {
        Some(id) => at_level!(WITH_ID, request_id = id.as_str()),
        None => at_level!(Level::DEBUG),
    };
    #[cfg(feature = "otel")]
    continue_trace(&span, request.headers());
    span
}

/// A span that only carries the id to the request's lines in igo's log.
pub(super) fn with_only(id: &RequestId) -> Span {
    tracing::span!(target: "igo::span", parent: None, WITH_ID, "request", request_id = id.as_str())
}

/// The host and port that the client has asked for.
fn authority<B>(request: &Request<B>) -> Option<Authority> {
    let in_header = || Authority::try_from(request.headers().get(HOST)?.as_bytes()).ok();
    let authority = request.uri().authority().cloned().or_else(in_header)?;
    (authority.host().len() <= MAX_HOST_BYTES).then_some(authority)
}

#[cfg_attr(not(feature = "otel"), allow(unused_variables))]
pub(super) fn record_response(span: &Span, method: &Method, route: Option<&str>, status: u16) {
    // Once a span has started, setting its field `otel.name` has no effect.
    #[cfg(feature = "otel")]
    if let Some(route) = route {
        span.context().span().update_name([span_name(method), " ", route].concat());
    }
    let status = i64::from(status);
    tracing::record_all!(span, http.route = route, http.response.status_code = status);
}

pub(super) fn record_failure(span: &Span, error_type: &str) {
    span.record("otel.status_code", "error");
    span.record("error.type", error_type);
}

fn standard_name(method: &Method) -> Option<&'static str> {
    Some(match *method {
        Method::GET => "GET",
        Method::POST => "POST",
        Method::PUT => "PUT",
        Method::PATCH => "PATCH",
        Method::DELETE => "DELETE",
        Method::HEAD => "HEAD",
        Method::OPTIONS => "OPTIONS",
        Method::CONNECT => "CONNECT",
        Method::TRACE => "TRACE",
        _ => return None,
    })
}

/// Maps non-standard methods to `_OTHER`. A client can make up any number of methods, and each
/// would create a new metric series.
pub(super) fn method_label(method: &Method) -> &'static str {
    standard_name(method).unwrap_or("_OTHER")
}

fn span_name(method: &Method) -> &'static str {
    standard_name(method).unwrap_or("HTTP")
}
