//! Exports OpenTelemetry traces in batches. The last batch is sent after everything has closed.

mod collector;
mod variables;

use std::time::SystemTime;

use hyper::HeaderMap;
use igo_core::{App, Layer, Plugin, Report, Result, async_trait};
use opentelemetry::{
    Context, KeyValue, TraceId, global,
    trace::{Span as _, Status, TraceContextExt, Tracer, TracerProvider},
};
use opentelemetry_http::HeaderExtractor;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use self::collector::Collector;
use crate::{client::FINAL_REQUEST_TIMEOUT, process};

/// Makes `span` a child of the caller's span, if `headers` name one. Call it before the span is
/// first entered.
pub fn continue_trace(span: &tracing::Span, headers: &HeaderMap) {
    let extractor = HeaderExtractor(headers);
    let parent = global::get_text_map_propagator(|propagator| propagator.extract(&extractor));
    // This fails if traces are off, or the span is filtered out.
    let _ = span.set_parent(parent);
}

pub(crate) fn add(app: &mut App) -> Result {
    // A program with a subscriber of its own may well read these variables itself.
    if !igo_core::__private::log_trace_ids(app, current_trace_id) || !variables::ask_for_traces()? {
        return Ok(());
    }
    let timeout = variables::timeout()?;
    let exporter = SpanExporter::builder()
        .with_http()
        .with_http_client(Collector::new(variables::collector()?, timeout))
        // This is a placeholder, since the exporter's errors would quote the endpoint. `Collector`
        // has the real URL, which may contain a secret.
        .with_endpoint("http://collector")
        .with_protocol(Protocol::HttpBinary)
        .with_timeout(timeout)
        .build()?;
    let provider = SdkTracerProvider::builder().with_batch_exporter(exporter).build();
    let layer = tracing_opentelemetry::layer()
        .with_tracer(provider.tracer("igo"))
        .with_location(false)
        .with_threads(false)
        .with_target(false)
        .with_tracked_inactivity(false);
    app.add_log_layer(layer);
    process::install_tracer(provider.clone());
    process::install_propagator(variables::propagator());
    app.add(Traces { provider });
    Ok(())
}

fn current_trace_id() -> Option<u128> {
    let id = Context::map_current(|current| current.span().span_context().trace_id());
    (id != TraceId::INVALID).then(|| u128::from_be_bytes(id.to_bytes()))
}

struct Traces {
    provider: SdkTracerProvider,
}

impl Traces {
    /// One span for the whole shutdown, and a child for each phase.
    fn trace_shutdown(&self, report: &Report) {
        let tracer = self.provider.tracer("igo");
        let end = SystemTime::now();
        let began = end - report.duration;
        let whole = tracer.span_builder("shutdown").with_start_time(began).with_attributes([
            KeyValue::new("igo.shutdown_id", report.shutdown_id.clone()),
            KeyValue::new("igo.cause", report.cause.to_string()),
            KeyValue::new("process.exit.code", i64::from(report.exit_code)),
        ]);
        let whole = Context::new().with_span(tracer.build_with_context(whole, &Context::new()));
        let mut start = began;
        for (phase, duration) in &report.phases {
            let span = tracer.span_builder(phase.to_string()).with_start_time(start);
            let phase_end = start + *duration;
            tracer.build_with_context(span, &whole).end_with_timestamp(phase_end);
            start = phase_end;
        }
        if let Some(failure) = report.failures.first() {
            whole.span().set_status(Status::error(format!("{} failed", failure.source)));
        }
        whole.span().end_with_timestamp(end);
    }
}

#[async_trait]
impl Plugin for Traces {
    fn name(&self) -> &str {
        "traces"
    }

    fn layer(&self) -> Layer {
        Layer::Telemetry
    }

    /// This blocks the thread, which a shutdown step is allowed to do under `App::run`.
    async fn report(&self, report: &Report) {
        self.trace_shutdown(report);
        if self.provider.shutdown_with_timeout(FINAL_REQUEST_TIMEOUT).is_err() {
            tracing::warn!(target: "igo", "the last spans could not be sent to the collector");
        }
    }
}
