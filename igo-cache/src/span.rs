//! The tracing span of a command. It records the command's name, but no key or value.

use igo_core::__private::PoolInternals;
use redis::{Arg, Cmd};
use tracing::{Span, field::Empty};

use crate::{Error, shared::Shared};

/// The field names follow OpenTelemetry's conventions for a database client.
#[inline]
pub(crate) fn begin(cache: &Shared, command: &Cmd) -> Span {
    let span = tracing::debug_span!(
        target: "igo::span",
        "command",
        otel.name = Empty,
        otel.kind = "client",
        otel.status_code = Empty,
        db.system.name = "redis",
        db.namespace = Empty,
        db.operation.name = Empty,
        db.response.status_code = Empty,
        server.address = Empty,
        server.port = Empty,
        "error.type" = Empty,
        igo.pool = cache.pool.label(),
    );
    if !span.is_disabled() {
        describe(&span, cache, command);
    }
    span
}

fn describe(span: &Span, cache: &Shared, command: &Cmd) {
    if let Some(Arg::Simple(name)) = command.args_iter().next() {
        let name = String::from_utf8_lossy(name).to_uppercase();
        span.record("otel.name", &name);
        span.record("db.operation.name", name);
    }
    let manager = cache.pool.manager();
    span.record("db.namespace", manager.database().to_string());
    if let Some((host, port)) = manager.address() {
        span.record("server.address", &*host);
        span.record("server.port", port.map(i64::from));
    }
}

pub(crate) fn fail(span: &Span, error: &Error) {
    let (code, otherwise) = match error {
        Error::Redis(error) => (error.code(), "connection"),
        Error::Closed { .. } => (None, "closed"),
        Error::Unavailable { .. } => (None, "unavailable"),
        Error::Value { .. } => (None, "_OTHER"),
    };
    span.record("otel.status_code", "error");
    span.record("db.response.status_code", code);
    span.record("error.type", code.unwrap_or(otherwise));
}
