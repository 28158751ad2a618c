//! What an axum service adds for the telemetry that igo has built in.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{
    Router,
    body::Bytes,
    extract::{MatchedPath, Request, State},
    response::Response,
    routing::get,
};
use opentelemetry::{global, trace::TracerProvider};
use opentelemetry_http::HeaderExtractor;
use opentelemetry_sdk::{propagation::TraceContextPropagator, trace::SdkTracerProvider};
use tower_http::{
    request_id::{MakeRequestUuid, PropagateRequestIdLayer, SetRequestIdLayer},
    trace::TraceLayer,
};
use tracing::{Span, field::Empty};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{EnvFilter, fmt, prelude::*};

pub(crate) fn with_metrics(router: Router) -> Router {
    router.layer(axum_prometheus::PrometheusMetricLayer::pair().0)
}

/// Unlike igo's, this id reaches no line of the log.
pub(crate) fn with_request_id(router: Router) -> Router {
    router.layer((
        SetRequestIdLayer::x_request_id(MakeRequestUuid),
        PropagateRequestIdLayer::x_request_id(),
    ))
}

/// Runs `serve` with a log, and with traces that go where OpenTelemetry's variables say.
pub(crate) fn exporting(serve: impl FnOnce()) {
    // reqwest needs a provider if any crate of this program has turned on its TLS.
    rustls::crypto::aws_lc_rs::default_provider().install_default().unwrap();
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().build().unwrap();
    let provider = SdkTracerProvider::builder().with_batch_exporter(exporter).build();
    global::set_text_map_propagator(TraceContextPropagator::new());
    // As in igo, the layer adds no attributes of its own.
    let traces = tracing_opentelemetry::layer()
        .with_tracer(provider.tracer("axum"))
        .with_location(false)
        .with_threads(false)
        .with_target(false)
        .with_tracked_inactivity(false);
    tracing_subscriber::registry()
        .with(fmt::layer().with_ansi(false))
        .with(traces)
        .with(EnvFilter::new("info"))
        .init();
    serve();
    provider.shutdown().unwrap();
}

/// Gives each request a span with its caller's trace as the parent. It has igo's attributes, except
/// for the peer's address.
pub(crate) fn traced(router: Router) -> Router {
    let record_status = |response: &Response, _: Duration, span: &Span| {
        span.record("http.response.status_code", i64::from(response.status().as_u16()));
    };
    router.layer(TraceLayer::new_for_http().make_span_with(span_of).on_response(record_status))
}

fn span_of(request: &Request) -> Span {
    let method = request.method().as_str();
    let route = request.extensions().get().map(MatchedPath::as_str).unwrap_or_default();
    let span = tracing::info_span!(
        "request",
        otel.name = format!("{method} {route}"),
        otel.kind = "server",
        http.request.method = method,
        http.route = route,
        http.response.status_code = Empty,
        url.path = request.uri().path(),
        url.scheme = "http",
        server.address = request.headers().get("host").and_then(|host| host.to_str().ok()),
    );
    let headers = HeaderExtractor(request.headers());
    span.set_parent(global::get_text_map_propagator(|propagator| propagator.extract(&headers)))
        .unwrap();
    span
}

/// Takes exports of traces. A GET returns how many spans of `GET /hello` have come since the last.
pub(crate) fn collector() -> Router {
    const NAME: &[u8] = b"GET /hello";
    let receive = async |State(spans): State<Arc<AtomicUsize>>, export: Bytes| {
        spans.fetch_add(export.windows(NAME.len()).filter(|bytes| *bytes == NAME).count(), Relaxed);
    };
    let take = async |State(spans): State<Arc<AtomicUsize>>| spans.swap(0, Relaxed).to_string();
    Router::new().route("/v1/traces", get(take).post(receive)).with_state(Arc::default())
}
