//! The tracing span of a statement. It leaves out parameters, literals and the server's error
//! messages.

use igo_core::{__private::PoolInternals, pool::Pool};
use tracing::{Span, field::Empty};

use crate::{
    error::{Caller, Error},
    session::Manager,
    sql::without_literals,
    url::Host,
};

/// A statement's text is shown up to about this many bytes.
const MAX_QUERY_TEXT_BYTES: usize = 2000;

/// The field names follow OpenTelemetry's conventions for a database client.
#[inline]
pub(crate) fn begin(pool: &Pool<Manager>, sql: &str) -> Span {
    if pool.manager().is_side_pool {
        return Span::none();
    }
    let span = tracing::debug_span!(
        target: "igo::span",
        "query",
        otel.name = Empty,
        otel.kind = "client",
        otel.status_code = Empty,
        db.system.name = "postgresql",
        db.namespace = pool.manager().database(),
        db.operation.name = Empty,
        db.query.text = Empty,
        db.response.status_code = Empty,
        server.address = Empty,
        server.port = Empty,
        "error.type" = Empty,
        code.file.path = Empty,
        code.line.number = Empty,
        igo.pool = pool.label(),
    );
    if !span.is_disabled() {
        let text = without_literals(sql, MAX_QUERY_TEXT_BYTES);
        let verb = text.split(|c: char| !c.is_ascii_alphabetic()).find(|word| !word.is_empty());
        let verb = verb.map(str::to_uppercase);
        span.record("otel.name", &verb);
        span.record("db.operation.name", verb);
        span.record("db.query.text", text);
        // A single host is known even if no connection can be had.
        if let [host] = pool.manager().hosts() {
            record_host(&span, host);
        }
    }
    span
}

/// Records which of several hosts runs the statement.
#[inline]
pub(crate) fn runs_on(span: &Span, pool: &Pool<Manager>, host: &Host) {
    if !span.is_disabled() && pool.manager().hosts().len() > 1 {
        record_host(span, host);
    }
}

fn record_host(span: &Span, host: &Host) {
    span.record("server.address", &host.name);
    span.record("server.port", i64::from(host.port));
}

/// The server's SQLSTATE, or else a word for the kind of error.
fn error_type(error: &Error) -> &str {
    match error {
        Error::Postgres(error) => match error.code() {
            Some(code) => code.code(),
            None if error.is_closed() => "connection",
            None => "_OTHER",
        },
        Error::Closed { .. } => "closed",
        Error::Unavailable { .. } => "unavailable",
        Error::TimedOut { .. } => "timeout",
        Error::RowCount { .. } => "_OTHER",
    }
}

#[inline]
pub(crate) fn end<T>(span: &Span, outcome: &Result<T, Error>, caller: Caller) {
    if let Err(error) = outcome {
        span.record("otel.status_code", "error");
        span.record("db.response.status_code", error.code().map(|code| code.code()));
        span.record("error.type", error_type(error));
        span.record("code.file.path", caller.file());
        span.record("code.line.number", i64::from(caller.line()));
    }
}
