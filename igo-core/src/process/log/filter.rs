//! Decides which events and spans reach the log and the added layers.

use parking_lot::Mutex;
use tracing::Subscriber;
use tracing_subscriber::{Layer, filter::filter_fn, registry::LookupSpan, reload};

use super::SPANS;
use crate::config::log_filter::LogLevel;

/// `log.level`, and what plugins have added to it.
pub(super) struct Rules {
    level: LogLevel,
    pub(super) quiet_targets: Vec<String>,
    pub(super) hidden_targets: Vec<String>,
    /// Whether igo's own spans pass, whatever the level is.
    pub(super) passes_spans: bool,
}

/// Changes the rules of a filter that has been installed.
pub(super) struct Filter {
    rules: Mutex<Rules>,
    apply: Box<dyn Fn(&Rules) + Send + Sync>,
}

impl Filter {
    pub(super) fn new<S>(level: LogLevel) -> (Self, impl Layer<S> + Send + Sync)
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let rules = Rules {
            level,
            quiet_targets: Vec::new(),
            hidden_targets: Vec::new(),
            passes_spans: false,
        };
        let (layer, handle) = reload::Layer::new(rules.to_layer());
        let apply = move |rules: &Rules| {
            handle.reload(rules.to_layer()).expect("the global subscriber lives for ever");
        };
        (Self { rules: Mutex::new(rules), apply: Box::new(apply) }, layer)
    }

    pub(super) fn change(&self, change: impl FnOnce(&mut Rules)) {
        let mut rules = self.rules.lock();
        change(&mut rules);
        (self.apply)(&rules);
    }
}

impl Rules {
    fn to_layer<S>(&self) -> impl Layer<S> + Send + Sync + use<S>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let mut by_level = self.level.to_filter(&self.quiet_targets);
        if self.passes_spans {
            let spans = format!("{SPANS}=debug").parse().expect("a valid directive");
            by_level = by_level.add_directive(spans);
        }
        // A directive would lose to a more specific one of the user's, so this is a second filter.
        let hidden = self.hidden_targets.clone();
        let is_visible = filter_fn(move |metadata| {
            !hidden.iter().any(|target| metadata.target().starts_with(target))
        });
        by_level.and_then(is_visible)
    }
}
