//! The tracing span of a statement. It leaves out parameters, literals and the server's error
//! messages.

use igo_core::{__private::PoolInternals, pool::Pool};
use tracing::{Span, field::Empty};

use crate::{
    error::{Caller, Error},
    session::Manager,
    sql::without_literals,
};

/// A statement's text is shown up to about this many bytes.
const MAX_QUERY_TEXT_BYTES: usize = 2000;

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
        db.query.text = Empty,
        db.response.status_code = Empty,
        code.file.path = Empty,
        code.line.number = Empty,
        igo.pool = pool.label(),
    );
    if !span.is_disabled() {
        let text = without_literals(sql, MAX_QUERY_TEXT_BYTES);
        let verb = text.split(|c: char| !c.is_ascii_alphabetic()).find(|word| !word.is_empty());
        span.record("otel.name", verb.map(str::to_uppercase));
        span.record("db.query.text", text);
    }
    span
}

#[inline]
pub(crate) fn end<T>(span: &Span, outcome: &Result<T, Error>, caller: Caller) {
    if let Err(error) = outcome {
        span.record("otel.status_code", "error");
        span.record("db.response.status_code", error.code().map(|code| code.code()));
        span.record("code.file.path", caller.file());
        span.record("code.line.number", i64::from(caller.line()));
    }
}
