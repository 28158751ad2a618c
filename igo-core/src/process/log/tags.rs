//! Adds the request id and the trace id to each line that is logged within a request or trace.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use tracing::{
    Dispatch, Event,
    dispatcher::WeakDispatch,
    field::{Field, Visit},
    span::{Attributes, Id},
};
use tracing_subscriber::{
    Layer, Registry,
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    layer::Context,
    registry::LookupSpan,
};

use super::SPANS;

const REQUEST_ID: &str = "request_id";
const TRACE_ID: &str = "trace_id";

/// As a layer, this keeps the `request_id` of each of igo's spans.
#[derive(Clone, Default)]
pub(super) struct Tags(Arc<Sources>);

#[derive(Default)]
struct Sources {
    /// Used to look up igo's own spans, which the log's filter hides from its formatter.
    subscriber: OnceLock<WeakDispatch>,
    trace_id: OnceLock<fn() -> Option<u128>>,
}

struct RequestId(String);

/// Finds the request id among a span's fields.
#[derive(Default)]
struct IdFinder(Option<RequestId>);

impl Visit for IdFinder {
    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == REQUEST_ID {
            self.0 = Some(RequestId(value.to_owned()));
        }
    }

    fn record_debug(&mut self, _: &Field, _: &dyn fmt::Debug) {}
}

impl Tags {
    pub(super) fn take_trace_ids_from(&self, current: fn() -> Option<u128>) {
        self.0.trace_id.get_or_init(|| current);
    }

    /// Returns the id in quotes, which is valid in both text and JSON.
    fn request_id(&self, event: &Event<'_>) -> Option<String> {
        let subscriber = self.0.subscriber.get()?.upgrade()?;
        let innermost = match event.parent() {
            Some(parent) => parent.clone(),
            None => subscriber.current_span().id()?.clone(),
        };
        let registry = subscriber.downcast_ref::<Registry>()?;
        let mut scope = registry.span(&innermost)?.scope();
        scope.find_map(|span| span.extensions().get().map(|RequestId(id)| format!("{id:?}")))
    }

    /// The tags that `event` does not have as fields of its own.
    fn of(&self, event: &Event<'_>) -> Vec<(&'static str, String)> {
        let lacks = |name: &str| event.metadata().fields().field(name).is_none();
        let mut tags = Vec::new();
        if lacks(REQUEST_ID)
            && let Some(id) = self.request_id(event)
        {
            tags.push((REQUEST_ID, id));
        }
        if lacks(TRACE_ID)
            && let Some(current_trace_id) = self.0.trace_id.get()
            && let Some(id) = current_trace_id()
        {
            tags.push((TRACE_ID, format!("\"{id:032x}\"")));
        }
        tags
    }
}

impl Layer<Registry> for Tags {
    fn on_register_dispatch(&self, subscriber: &Dispatch) {
        self.0.subscriber.get_or_init(|| subscriber.downgrade());
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, cx: Context<'_, Registry>) {
        let metadata = attributes.metadata();
        if metadata.target() != SPANS || metadata.fields().field(REQUEST_ID).is_none() {
            return;
        }
        let mut finder = IdFinder::default();
        attributes.record(&mut finder);
        if let IdFinder(Some(request_id)) = finder
            && let Some(span) = cx.span(id)
        {
            span.extensions_mut().insert(request_id);
        }
    }
}

/// A line's format, with the tags added at its end.
pub(super) struct Tagged<F> {
    line: F,
    tags: Tags,
    is_json: bool,
}

impl<F> Tagged<F> {
    pub(super) fn text(line: F, tags: &Tags) -> Self {
        Self { line, tags: tags.clone(), is_json: false }
    }

    pub(super) fn json(line: F, tags: &Tags) -> Self {
        Self { line, tags: tags.clone(), is_json: true }
    }
}

impl<F, N> FormatEvent<Registry, N> for Tagged<F>
where
    F: FormatEvent<Registry, N>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        cx: &FmtContext<'_, Registry, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let tags = self.tags.of(event);
        if tags.is_empty() {
            return self.line.format_event(cx, out, event);
        }
        let end = if self.is_json { "}\n" } else { "\n" };
        let mut line = String::new();
        self.line.format_event(cx, Writer::new(&mut line), event)?;
        out.write_str(line.strip_suffix(end).unwrap_or(&line))?;
        for (name, value) in tags {
            if self.is_json {
                write!(out, ",\"{name}\":{value}")?;
            } else {
                write!(out, " {name}={value}")?;
            }
        }
        out.write_str(end)
    }
}
