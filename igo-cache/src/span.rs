//! The tracing span of a command. It records the command's name, but no key or value.

use redis::{Arg, Cmd};
use tracing::{Span, field::Empty};

use crate::shared::Shared;

#[inline]
pub(crate) fn begin(cache: &Shared, command: &Cmd) -> Span {
    let span = tracing::debug_span!(
        target: "igo::span",
        "command",
        otel.name = Empty,
        otel.kind = "client",
        otel.status_code = Empty,
        db.system.name = "redis",
        igo.pool = cache.pool.label(),
    );
    if !span.is_disabled()
        && let Some(Arg::Simple(name)) = command.args_iter().next()
    {
        span.record("otel.name", String::from_utf8_lossy(name).to_uppercase());
    }
    span
}

pub(crate) fn fail(span: &Span) {
    span.record("otel.status_code", "error");
}
