//! Carries a trace from an incoming request's headers, and into an outgoing request's.

use std::cell::Cell;

use hyper::{HeaderMap, header::HeaderName};
use opentelemetry::{
    Context, global,
    propagation::{Extractor, Injector},
};
use opentelemetry_http::{HeaderExtractor, HeaderInjector};
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// These headers are lists, which a client or a proxy may spread over several lines.
static LISTS: [HeaderName; 2] =
    [HeaderName::from_static("tracestate"), HeaderName::from_static("baggage")];

/// Puts the current trace on an outgoing request, so that the service that receives it continues the
/// trace.
///
/// It sets `traceparent`, and `tracestate` and `baggage` if the trace has them. It does nothing
/// outside a span, or if traces are off. The baggage is what your own caller sent, so use this only
/// for services that may see it.
///
/// ```
/// let mut request = hyper::Request::new("");
/// igo_telemetry::propagate_trace(request.headers_mut());
/// ```
pub fn propagate_trace(headers: &mut HeaderMap) {
    let context = Context::current();
    let mut outgoing = Outgoing { headers };
    global::get_text_map_propagator(|propagator| {
        propagator.inject_context(&context, &mut outgoing)
    });
}

/// Makes `span` a child of the caller's span, if `headers` name one. Call it before the span is
/// first entered.
pub fn continue_trace(span: &tracing::Span, headers: &HeaderMap) {
    let incoming = Incoming::new(headers);
    let parent = global::get_text_map_propagator(|propagator| propagator.extract(&incoming));
    if incoming.has_given_any.get() {
        // This fails if traces are off, or the span is filtered out.
        let _ = span.set_parent(parent);
    }
}

/// A request's headers, with each of the [`LISTS`] on one line. The propagators read only the first.
struct Incoming<'a> {
    headers: HeaderExtractor<'a>,
    joined: Vec<(&'static str, String)>,
    /// Whether the propagator has found any header that it knows.
    has_given_any: Cell<bool>,
}

impl<'a> Incoming<'a> {
    fn new(headers: &'a HeaderMap) -> Self {
        let mut joined = Vec::new();
        for name in &LISTS {
            let lines = headers.get_all(name);
            if lines.iter().nth(1).is_some() {
                let lines: Vec<_> = lines.iter().filter_map(|line| line.to_str().ok()).collect();
                joined.push((name.as_str(), lines.join(",")));
            }
        }
        Self { headers: HeaderExtractor(headers), joined, has_given_any: Cell::new(false) }
    }
}

impl Extractor for Incoming<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        let value = match self.joined.iter().find(|(name, _)| *name == key) {
            Some((_, value)) => value,
            None => self.headers.get(key)?,
        };
        self.has_given_any.set(true);
        Some(value)
    }

    fn keys(&self) -> Vec<&str> {
        self.headers.keys()
    }
}

/// A request's headers. The propagator sets `tracestate` even if it is empty, and that is left out.
struct Outgoing<'a> {
    headers: &'a mut HeaderMap,
}

impl Injector for Outgoing<'_> {
    fn set(&mut self, key: &str, value: String) {
        if value.is_empty() {
            self.headers.remove(key);
        } else {
            HeaderInjector(self.headers).set(key, value);
        }
    }
}
