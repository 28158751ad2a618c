//! Process-wide globals. Only an app under `App::run` sets them.

#[cfg(feature = "metrics")]
pub(crate) fn install_recorder(recorder: metrics_exporter_prometheus::PrometheusRecorder) {
    // This fails if the program has installed its own recorder, which then stays.
    let _ = metrics::set_global_recorder(recorder);
}

/// Sets the global provider, for libraries that create spans or propagate the trace through
/// OpenTelemetry's own API.
#[cfg(feature = "otel")]
pub(crate) fn install_tracer(provider: opentelemetry_sdk::trace::SdkTracerProvider) {
    opentelemetry::global::set_tracer_provider(provider);
}

#[cfg(feature = "otel")]
pub(crate) fn install_propagator(
    propagator: opentelemetry::propagation::TextMapCompositePropagator,
) {
    opentelemetry::global::set_text_map_propagator(propagator);
}
