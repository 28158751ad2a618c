//! The tracing span and the duration histogram of a job.

use std::time::Duration;

use igo_core::{App, Result};
use serde_json::Value;
use tracing::{Span, field::Empty};

/// The histogram of job durations. It does nothing without the `metrics` feature.
pub(crate) struct Durations {
    #[cfg(feature = "metrics")]
    histograms: igo_telemetry::__private::JobMetrics,
}

#[cfg_attr(not(feature = "metrics"), allow(unused_variables))]
impl Durations {
    pub(crate) fn of(app: &mut App, name: &'static str) -> Result<Self> {
        Ok(Self {
            #[cfg(feature = "metrics")]
            histograms: igo_telemetry::__private::JobMetrics::of(app, name)?,
        })
    }

    pub(crate) fn record(&self, has_failed: bool, duration: Duration) {
        #[cfg(feature = "metrics")]
        self.histograms.record(has_failed, duration);
    }
}

/// Creates a job's span as the root of a new trace, since a job may run long after the request that
/// enqueued it.
pub(crate) fn span(name: &str, id: i64, attempt: u16) -> Span {
    tracing::debug_span!(
        target: "igo::span",
        parent: None,
        "job",
        otel.name = name,
        otel.kind = "consumer",
        otel.status_code = Empty,
        "error.type" = Empty,
        messaging.system = "graphile_worker",
        messaging.operation.name = "process",
        "messaging.operation.type" = "process",
        messaging.destination.name = name,
        messaging.message.id = %id,
        igo.job.id = id,
        igo.job.attempt = i64::from(attempt),
    )
}

pub(crate) fn mark_as_failed(span: &Span) {
    span.record("otel.status_code", "error");
    // An `anyhow` error has no class, and this is what the semantic conventions call that.
    span.record("error.type", "_OTHER");
}

/// Returns the context of the current span, in the form that a payload stores.
pub(crate) fn current_trace() -> Option<Value> {
    #[cfg(feature = "otel")]
    return otel::current_trace();
    #[cfg(not(feature = "otel"))]
    None
}

/// Links a job's span to the one that [`current_trace`] found when it was enqueued.
#[cfg_attr(not(feature = "otel"), allow(unused_variables))]
pub(crate) fn link(span: &Span, trace: &Value) {
    #[cfg(feature = "otel")]
    otel::link(span, trace);
}

#[cfg(feature = "otel")]
mod otel {
    use igo_telemetry::{
        opentelemetry::{
            SpanId, TraceFlags, TraceId,
            trace::{SpanContext, TraceContextExt, TraceState},
        },
        tracing_opentelemetry::OpenTelemetrySpanExt,
    };
    use serde_json::{Value, json};
    use tracing::Span;

    pub(super) fn current_trace() -> Option<Value> {
        let current = Span::current().context().span().span_context().clone();
        if !current.is_valid() {
            return None;
        }
        Some(json!({
            "trace_id": current.trace_id().to_string(),
            "span_id": current.span_id().to_string(),
            "flags": current.trace_flags().to_u8(),
        }))
    }

    pub(super) fn link(span: &Span, trace: &Value) {
        if let Some(enqueuer) = parse_trace(trace) {
            span.add_link(enqueuer);
        }
    }

    fn parse_trace(trace: &Value) -> Option<SpanContext> {
        let trace_id = TraceId::from_hex(trace["trace_id"].as_str()?).ok()?;
        let span_id = SpanId::from_hex(trace["span_id"].as_str()?).ok()?;
        let flags = u8::try_from(trace["flags"].as_u64()?).ok()?;
        let is_remote = true;
        Some(SpanContext::new(
            trace_id,
            span_id,
            TraceFlags::new(flags),
            is_remote,
            TraceState::NONE,
        ))
    }
}
