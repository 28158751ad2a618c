//! The log: text or JSON lines on standard error, which never block the app.

mod filter;
mod layers;
mod lines;
mod panics;
mod queue;
mod tags;
mod text;

use std::{
    env,
    io::{self, Write},
    sync::OnceLock,
    time::{Duration, Instant},
};

use anyhow::Context;
use serde::Deserialize;
use tracing::{Dispatch, dispatcher, level_filters::LevelFilter, subscriber::NoSubscriber};
use tracing_log::{AsLog, LogTracer};
use tracing_subscriber::{Layer, Registry, prelude::*};

pub(super) use self::panics::close;
use self::{
    filter::Filter,
    layers::AddedLayers,
    lines::{Format, lines},
    queue::LogQueue,
    tags::Tags,
};
use crate::{App, Config, Error, Mode, Result, config::log_filter::LogLevel, journal::Style};

/// The target of igo's own spans: requests, queries, jobs. They are for traces, and not for the log.
const SPANS: &str = "igo::span";
pub(super) const FLUSH: Duration = Duration::from_millis(250);

static INSTALLED: OnceLock<Log> = OnceLock::new();

struct Log {
    queue: LogQueue,
    format: Format,
    layers: AddedLayers,
    tags: Tags,
    filter: Filter,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    level: String,
    format: Format,
}

/// Sets up the log and sends panics to it, unless the program has a subscriber of its own.
pub(super) fn install(config: &Config) -> Result {
    let Settings { level, format } = config.section("log")?;
    let (filter, filter_layer) = Filter::new(LogLevel::parse(config, &level)?);
    let queue = LogQueue::start(io::stderr()).context("no thread can be started for the log")?;
    let layers = AddedLayers::default();
    let tags = Tags::default();

    // The log comes first, so that a line is written even if an added layer then blocks or panics.
    let outputs = lines(format, &queue, &tags).and_then(tags.clone()).and_then(layers.clone());
    let subscriber = Registry::default().with(outputs).with(filter_layer);
    if dispatcher::set_global_default(Dispatch::new(subscriber)).is_err() {
        return Ok(());
    }
    INSTALLED.get_or_init(|| Log { queue, format, layers, tags, filter });
    // This fails if the program has a logger for the `log` crate, which then keeps those lines.
    let _ = LogTracer::builder().with_max_level(LevelFilter::current().as_log()).init();
    panics::install_hook();
    Ok(())
}

impl App {
    /// Adds a `tracing` layer, such as Sentry's, beside igo's log.
    ///
    /// The layer receives what `log.level` lets through, and igo's spans for requests, queries and
    /// jobs. To narrow that, use its `with_filter`. It runs on the thread that logs, so it must not
    /// block.
    ///
    /// This does nothing under [`start`](Self::start) and [`configure`](Self::configure), which have
    /// no log. If the program has installed a subscriber of its own, add the layer to that one.
    ///
    /// ```
    /// use igo_core::tracing_subscriber::{Layer, filter::LevelFilter, fmt};
    ///
    /// # fn assemble(app: &mut igo_core::App) {
    /// app.add_log_layer(fmt::layer().with_filter(LevelFilter::ERROR));
    /// # }
    /// ```
    pub fn add_log_layer(&mut self, layer: impl Layer<Registry> + Send + Sync) {
        match self.log() {
            Some(log) => {
                log.layers.add(Box::new(layer));
                log.filter.change(|rules| rules.passes_spans = true);
            }
            None if matches!(self.mode(), Mode::Start | Mode::Configure) => {}
            None => self.mistakes.push(
                "add_log_layer needs igo's log, but the program has a subscriber of its own".into(),
            ),
        }
    }

    /// Shows only the warnings and errors of `target` while `log.level` is `info`. It is for a
    /// plugin whose library logs its routine work at that level.
    ///
    /// `target` is the start of a target's name, such as a crate or a module. A `log.level` that
    /// names the target still wins. This does nothing where igo has no log of its own.
    pub fn quiet_log_target(&mut self, target: &str) {
        if let Some(log) = self.log() {
            log.filter.change(|rules| rules.quiet_targets.push(target.to_owned()));
        }
    }

    /// Keeps everything of `target` out of the log and the added layers, whatever `log.level` is. It
    /// is for a plugin whose library logs secrets, such as the parameters of a query.
    ///
    /// `target` is the start of a target's name, such as a crate or a module. This does nothing
    /// where igo has no log of its own.
    pub fn hide_log_target(&mut self, target: &str) {
        if let Some(log) = self.log() {
            log.filter.change(|rules| rules.hidden_targets.push(target.to_owned()));
        }
    }

    fn log(&self) -> Option<&'static Log> {
        match self.mode() {
            Mode::Run | Mode::Exec => INSTALLED.get(),
            Mode::Start | Mode::Configure => None,
        }
    }
}

/// Whether igo's log is the subscriber. It reads only the `request_id` of igo's spans.
pub fn uses_own_log(app: &App) -> bool {
    app.log().is_some()
}

/// Adds the trace id that `current` returns to each log line. Returns `false` if this app does not
/// use igo's log.
pub fn log_trace_ids(app: &mut App, current: fn() -> Option<u128>) -> bool {
    let Some(log) = app.log() else { return false };
    log.tags.take_trace_ids_from(current);
    true
}

/// How the shutdown's events should be logged.
pub(super) fn style() -> Style {
    match INSTALLED.get() {
        Some(Log { format: Format::Text, .. }) => Style::Text,
        _ => Style::Fields,
    }
}

/// Waits until everything logged has been written: for 250 ms at most, and not past `by`.
pub(super) fn flush(by: Instant) {
    if let Some(Log { queue, .. }) = INSTALLED.get() {
        queue.flush(by.min(Instant::now() + FLUSH));
    }
}

/// Logs an error that occurred before there was an app to shut down. This works even if the log
/// itself failed to start.
pub(super) fn fatal(error: &Error) {
    if INSTALLED.get().is_none() {
        let is_json = env::var("IGO_LOG__FORMAT").is_ok_and(|format| format == "json");
        let format = if is_json { "json" } else { "text" };
        // If this fails too, there is no subscriber, which is handled below.
        let _ = install(&Config::default().set("log.format", format));
    }
    if dispatcher::get_default(|subscriber| subscriber.is::<NoSubscriber>()) {
        // If standard error is closed, there is nowhere left to say so.
        let _ = writeln!(io::stderr(), "cannot start: {error:#}");
    }
    tracing::error!(target: "igo", "cannot start: {error:#}");
    flush(Instant::now() + FLUSH);
}

#[cfg(test)]
mod tests {
    use crate::config::declared;

    use super::*;

    #[test]
    fn the_declarations_match_the_code() {
        let read = |config: &Config| {
            let Settings { level, format } = config.section("log")?;
            Ok((LogLevel::parse(config, &level)?.to_filter(&[]).to_string(), format))
        };
        declared::verify(include_str!("../../settings.toml"), "log", &Config::default(), read)
            .unwrap();
    }
}
