//! The layers that an app adds after the subscriber has been installed.

use std::{
    any::TypeId,
    iter,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use tracing::{
    Event, Metadata, dispatcher,
    span::{Attributes, Id, Record},
    subscriber::Interest,
};
use tracing_subscriber::{Layer, Registry, layer::Context, registry::LookupSpan};

type Boxed = Box<dyn Layer<Registry> + Send + Sync>;

/// A list that only grows. Unlike tracing-subscriber's `reload`, it needs no lock to be read, and it
/// allows the downcasts that OpenTelemetry's layer relies on.
#[derive(Clone, Default)]
pub(super) struct AddedLayers(Arc<List>);

struct List {
    first: OnceLock<Box<Node>>,
    /// A spare registry that assigns ids to the layers' own filters, since the real registry can no
    /// longer be changed.
    numbering: Mutex<Registry>,
}

struct Node {
    layer: Boxed,
    next: OnceLock<Box<Node>>,
}

impl Default for List {
    fn default() -> Self {
        let mut numbering = Registry::default();
        // The first id is taken by the filter of igo's own log.
        numbering.register_filter();
        Self { first: OnceLock::new(), numbering: Mutex::new(numbering) }
    }
}

impl AddedLayers {
    /// The caller must have `tracing` rebuild its cache of interests.
    pub(super) fn add(&self, mut layer: Boxed) {
        let mut numbering = self.0.numbering.lock();
        layer.on_layer(&mut numbering);
        layer.on_register_dispatch(&dispatcher::get_default(Clone::clone));
        let end = match self.nodes().last() {
            Some(last) => &last.next,
            None => &self.0.first,
        };
        end.get_or_init(|| Box::new(Node { layer, next: OnceLock::new() }));
    }

    fn nodes(&self) -> impl Iterator<Item = &Node> {
        iter::successors(self.0.first.get(), |node| node.next.get()).map(Box::as_ref)
    }

    fn layers(&self) -> impl Iterator<Item = &Boxed> {
        self.nodes().map(|node| &node.layer)
    }
}

/// The `enabled` calls are forwarded to each layer, because per-layer filters rely on them. The
/// answers are ignored, so that no layer can disable an event for igo's log.
impl Layer<Registry> for AddedLayers {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        for layer in self.layers() {
            layer.register_callsite(metadata);
        }
        Interest::always()
    }

    fn enabled(&self, metadata: &Metadata<'_>, cx: Context<'_, Registry>) -> bool {
        for layer in self.layers() {
            layer.enabled(metadata, cx.clone());
        }
        true
    }

    fn event_enabled(&self, event: &Event<'_>, cx: Context<'_, Registry>) -> bool {
        for layer in self.layers() {
            layer.event_enabled(event, cx.clone());
        }
        true
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, cx: Context<'_, Registry>) {
        for layer in self.layers() {
            layer.on_new_span(attributes, id, cx.clone());
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, cx: Context<'_, Registry>) {
        for layer in self.layers() {
            layer.on_record(id, values, cx.clone());
        }
    }

    fn on_follows_from(&self, id: &Id, follows: &Id, cx: Context<'_, Registry>) {
        for layer in self.layers() {
            layer.on_follows_from(id, follows, cx.clone());
        }
    }

    fn on_event(&self, event: &Event<'_>, cx: Context<'_, Registry>) {
        for layer in self.layers() {
            layer.on_event(event, cx.clone());
        }
    }

    fn on_enter(&self, id: &Id, cx: Context<'_, Registry>) {
        for layer in self.layers() {
            layer.on_enter(id, cx.clone());
        }
    }

    fn on_exit(&self, id: &Id, cx: Context<'_, Registry>) {
        for layer in self.layers() {
            layer.on_exit(id, cx.clone());
        }
    }

    fn on_close(&self, id: Id, cx: Context<'_, Registry>) {
        for layer in self.layers() {
            layer.on_close(id.clone(), cx.clone());
        }
    }

    #[allow(unsafe_code)]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        // SAFETY: the layer vouches for its pointer, and no layer is moved or dropped before `self`.
        self.layers().find_map(|layer| unsafe { layer.downcast_raw(id) })
    }
}
