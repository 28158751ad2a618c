//! The layer that formats each event as a line, and puts that in the queue.

use std::{
    env,
    io::{self, IsTerminal},
};

use serde::Deserialize;
use tracing::{
    Event, Metadata,
    span::{Attributes, Id, Record},
    subscriber::Interest,
};
use tracing_subscriber::{Layer, Registry, filter::filter_fn, fmt, layer::Context};

use super::{
    SPANS,
    queue::LogQueue,
    tags::{Tagged, Tags},
    text::TextFields,
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Format {
    #[default]
    Text,
    Json,
}

pub(super) fn lines(format: Format, queue: &LogQueue, tags: &Tags) -> impl Layer<Registry> + use<> {
    let lines = fmt::layer().with_writer(queue.clone());
    let lines = match format {
        Format::Json => {
            let line = fmt::format().json().flatten_event(true);
            lines.json().event_format(Tagged::json(line, tags)).boxed()
        }
        Format::Text => {
            let has_no_color = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
            let colour = io::stderr().is_terminal() && !has_no_color;
            let line = Tagged::text(fmt::format().with_ansi(colour), tags);
            lines.with_ansi(colour).fmt_fields(TextFields).event_format(line).boxed()
        }
    };
    let is_igos_span = |metadata: &Metadata<'_>| metadata.is_span() && metadata.target() == SPANS;
    FieldsOnly(lines.with_filter(filter_fn(move |metadata| !is_igos_span(metadata))))
}

/// Tells a layer of events and of the fields of spans, but not when a span is entered, left or
/// closed. The log has no use for that, and its filter would look the span up each time.
struct FieldsOnly<L>(L);

impl<L: Layer<Registry>> Layer<Registry> for FieldsOnly<L> {
    fn on_layer(&mut self, registry: &mut Registry) {
        self.0.on_layer(registry);
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        self.0.register_callsite(metadata)
    }

    fn enabled(&self, metadata: &Metadata<'_>, cx: Context<'_, Registry>) -> bool {
        self.0.enabled(metadata, cx)
    }

    fn event_enabled(&self, event: &Event<'_>, cx: Context<'_, Registry>) -> bool {
        self.0.event_enabled(event, cx)
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, cx: Context<'_, Registry>) {
        self.0.on_new_span(attributes, id, cx);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, cx: Context<'_, Registry>) {
        self.0.on_record(id, values, cx);
    }

    fn on_event(&self, event: &Event<'_>, cx: Context<'_, Registry>) {
        self.0.on_event(event, cx);
    }
}
