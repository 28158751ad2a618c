//! A collector that decodes what it gets with OpenTelemetry's own protobuf types.

use std::{
    net::{Ipv4Addr, TcpListener},
    sync::{Arc, Mutex},
    thread,
};

use igo_tests::Wire;
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{KeyValue, any_value::Value},
    trace::v1::{Span, status::StatusCode},
};
use prost::Message;

pub(super) const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

/// Keeps each export that it receives.
pub(super) struct Collector {
    pub(super) url: String,
    pub(super) exports: Arc<Mutex<Vec<Export>>>,
}

#[derive(Clone)]
pub(super) struct Export {
    /// The head of the HTTP request.
    pub(super) head: String,
    pub(super) message: ExportTraceServiceRequest,
}

impl Collector {
    pub(super) fn start() -> Self {
        Self::answering(Vec::new())
    }

    /// Starts one whose replies have this body.
    pub(super) fn answering(reply: Vec<u8>) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let exports = Arc::<Mutex<Vec<_>>>::default();
        let kept = exports.clone();
        thread::spawn(move || {
            for stream in listener.incoming() {
                let mut wire = Wire::over(stream.unwrap()).unwrap();
                let head = wire.head().unwrap().head;
                let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
                let body = wire.bytes(length.unwrap().parse().unwrap()).unwrap();
                let message = Message::decode(&*body).unwrap();
                kept.lock().unwrap().push(Export { head, message });
                let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", reply.len());
                wire.send([head.as_bytes(), &reply].concat());
            }
        });
        Self { url, exports }
    }

    pub(super) fn spans(&self) -> Vec<Span> {
        let exports = self.exports.lock().unwrap().clone().into_iter();
        let resources = exports.flat_map(|export| export.message.resource_spans);
        let scopes = resources.flat_map(|resource| resource.scope_spans);
        scopes.flat_map(|scope| scope.spans).collect()
    }

    #[track_caller]
    pub(super) fn span(&self, name: &str) -> Span {
        let spans = self.spans();
        spans
            .iter()
            .find(|span| span.name == name)
            .unwrap_or_else(|| panic!("no {name} in {spans:?}"))
            .clone()
    }

    pub(super) fn children(&self, parent: &Span) -> Vec<Span> {
        self.spans().into_iter().filter(|span| span.parent_span_id == parent.span_id).collect()
    }
}

pub(super) fn attribute(attributes: &[KeyValue], key: &str) -> Option<String> {
    let attribute = attributes.iter().find(|attribute| attribute.key == key)?;
    match attribute.value.clone()?.value? {
        Value::StringValue(text) => Some(text),
        Value::IntValue(number) => Some(number.to_string()),
        other => panic!("{key} is {other:?}"),
    }
}

pub(super) fn has_failed(span: &Span) -> bool {
    span.status.as_ref().is_some_and(|status| status.code() == StatusCode::Error)
}

/// The span's values for `keys`, with an empty text for each that it lacks.
pub(super) fn attributes<const N: usize>(span: &Span, keys: [&str; N]) -> [String; N] {
    keys.map(|key| attribute(&span.attributes, key).unwrap_or_default())
}
