//! Exports OpenTelemetry traces in batches. The last batch is sent after everything has closed.

mod collector;
mod losses;
mod propagation;
mod queue;
mod sampler;
mod variables;

use std::{sync::Arc, time::SystemTime};

use igo_core::{App, FailureKind, Layer, Plugin, Report, Result, async_trait};
use opentelemetry::{
    Context, KeyValue, TraceId,
    trace::{Span as _, Status, TraceContextExt, Tracer, TracerProvider},
};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::trace::SdkTracerProvider;

pub use self::propagation::{continue_trace, propagate_trace};
use self::{collector::Collector, losses::Losses, queue::Queue};
use crate::{client::FINAL_REQUEST_TIMEOUT, process};

pub(crate) fn add(app: &mut App) -> Result {
    // A program with a subscriber of its own may well read these variables itself.
    if !igo_core::__private::log_trace_ids(app, current_trace_id) || !variables::ask_for_traces()? {
        return Ok(());
    }
    let timeout = variables::timeout();
    let losses = Arc::<Losses>::default();
    let exporter = SpanExporter::builder()
        .with_http()
        .with_http_client(Collector::from_variables(timeout, losses.clone())?)
        // This is a placeholder, since the exporter's errors would quote the endpoint. `Collector`
        // has the real URL, which may contain a secret.
        .with_endpoint("http://collector")
        .with_protocol(Protocol::HttpBinary)
        .with_timeout(timeout)
        .build()?;
    let provider = SdkTracerProvider::builder()
        .with_span_processor(Queue::new(exporter, losses.clone()))
        .with_sampler(sampler::sampler())
        .with_resource(variables::resource())
        .build();
    let layer = tracing_opentelemetry::layer()
        .with_tracer(provider.tracer("igo"))
        .with_location(false)
        .with_threads(false)
        .with_target(false)
        .with_tracked_inactivity(false);
    app.add_log_layer(layer);
    process::install_tracer(provider.clone());
    process::install_propagator(variables::propagator());
    tokio::spawn(losses.clone().keep_logging());
    app.add(Traces { provider, losses });
    Ok(())
}

fn current_trace_id() -> Option<u128> {
    let id = Context::map_current(|current| current.span().span_context().trace_id());
    (id != TraceId::INVALID).then(|| u128::from_be_bytes(id.to_bytes()))
}

/// The names are those of `shutdown.exit_codes`.
fn error_type(kind: FailureKind) -> &'static str {
    match kind {
        FailureKind::Timeout => "timeout",
        FailureKind::Hook => "hook",
        FailureKind::Plugin => "plugin",
        FailureKind::Start => "start",
        FailureKind::Crash => "crash",
        _ => "_OTHER",
    }
}

struct Traces {
    provider: SdkTracerProvider,
    losses: Arc<Losses>,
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
            whole.span().set_attribute(KeyValue::new("error.type", error_type(failure.kind)));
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
        self.losses.log();
    }
}
