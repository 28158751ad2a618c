//! The log: text or JSON lines on standard error, which never block the app.

mod layers;
mod queue;
mod tags;
mod text;

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    env,
    io::{self, IsTerminal, Write},
    mem, panic,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Context;
use serde::Deserialize;
use tracing::{Dispatch, dispatcher, level_filters::LevelFilter, subscriber::NoSubscriber};
use tracing_log::{AsLog, LogTracer};
use tracing_subscriber::{EnvFilter, Layer, Registry, filter::filter_fn, fmt, prelude::*, reload};

use self::{
    layers::AddedLayers,
    queue::LogQueue,
    tags::{Tagged, Tags},
    text::TextFields,
};
use crate::{App, Config, Error, Mode, Result, config::log_filter, journal::Style};

/// The target of igo's own spans: requests, queries, jobs. They are for traces, and not for the log.
const SPANS: &str = "igo::span";
/// At the level `debug`, these modules log every query's parameters and literals, secrets among them.
const LOG_QUERIES: [&str; 3] =
    ["tokio_postgres::query", "tokio_postgres::prepare", "tokio_postgres::simple_query"];
pub(super) const FLUSH: Duration = Duration::from_millis(250);

static INSTALLED: OnceLock<Log> = OnceLock::new();
/// Set when `App::run` or `App::exec` returns. From then on nothing flushes the queue.
static CLOSED: AtomicBool = AtomicBool::new(false);

struct Log {
    queue: LogQueue,
    format: Format,
    layers: AddedLayers,
    tags: Tags,
    /// Lets igo's own spans through the filter.
    enable_spans: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    level: String,
    format: Format,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Format {
    #[default]
    Text,
    Json,
}

/// Sets up the log and sends panics to it, unless the program has a subscriber of its own.
pub(super) fn install(config: &Config) -> Result {
    let settings: Settings = config.section("log")?;
    let filter = log_filter(config, &settings.level)?;
    let queue = LogQueue::start(io::stderr()).context("no thread can be started for the log")?;
    let (layers, tags, format) = (AddedLayers::default(), Tags::default(), settings.format);
    let lines = fmt::layer().with_writer(queue.clone());
    let lines = match format {
        Format::Json => {
            let line = fmt::format().json().flatten_event(true);
            lines.json().event_format(Tagged::json(line, &tags)).boxed()
        }
        Format::Text => {
            let colour =
                io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none_or(|v| v.is_empty());
            let line = Tagged::text(fmt::format().with_ansi(colour), &tags);
            lines.with_ansi(colour).fmt_fields(TextFields).event_format(line).boxed()
        }
    };
    let lines = lines.with_filter(filter_fn(|it| !(it.is_span() && it.target() == SPANS)));
    let (filter, refilter) = reload::Layer::new(filter);
    // The log comes first, so that a line is written even if an added layer then blocks or panics.
    let subscriber =
        Registry::default().with(lines.and_then(tags.clone()).and_then(layers.clone()));
    if dispatcher::set_global_default(Dispatch::new(subscriber.with(filter))).is_ok() {
        let enable_spans = Box::new(move || {
            let spans = format!("{SPANS}=debug").parse().expect("a valid directive");
            let widen = |filter: &mut EnvFilter| *filter = mem::take(filter).add_directive(spans);
            refilter.modify(widen).expect("the global subscriber lives for ever");
        });
        INSTALLED.get_or_init(|| Log { queue, format, layers, tags, enable_spans });
        // A logger that the program installed for the `log` crate keeps that crate's lines.
        let bridge = LogTracer::builder().with_max_level(LevelFilter::current().as_log());
        let _has_a_logger = bridge.ignore_all(LOG_QUERIES).init();
        log_panics();
    }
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
                (log.enable_spans)();
            }
            None if matches!(self.mode(), Mode::Start | Mode::Configure) => {}
            None => self.mistakes.push(
                "add_log_layer needs igo's log, but the program has a subscriber of its own".into(),
            ),
        }
    }

    /// Adds the trace id that `current` returns to each log line. Returns `false` if this app does
    /// not use igo's log. This is for igo-telemetry, and may change in any release.
    #[doc(hidden)]
    pub fn log_trace_ids(&mut self, current: fn() -> Option<u128>) -> bool {
        self.log().map(|log| log.tags.take_trace_ids_from(current)).is_some()
    }

    fn log(&self) -> Option<&'static Log> {
        INSTALLED.get().filter(|_| matches!(self.mode(), Mode::Run | Mode::Exec))
    }
}

/// Sends panics to the log. The default panic hook writes to standard error directly, which may
/// block and is not JSON.
fn log_panics() {
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if CLOSED.load(Ordering::Acquire) {
            return previous(panic);
        }
        let backtrace = Some(Backtrace::capture());
        let backtrace = backtrace.filter(|trace| trace.status() == BacktraceStatus::Captured);
        tracing::error!(
            target: "igo",
            thread = thread::current().name(),
            location = panic.location().map(tracing::field::display),
            backtrace = backtrace.map(|trace| tracing::field::display(format!("\n{trace}"))),
            "panic: {}", panic.payload_as_str().unwrap_or("no message")
        );
        if cfg!(panic = "abort") {
            flush(Instant::now() + FLUSH);
        }
    }));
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

/// Sends later panics to standard error directly, since nothing would flush them from the queue.
pub(super) fn close() {
    CLOSED.store(true, Ordering::Release);
}

/// Logs an error that occurred before there was an app to shut down. This works even if the log
/// itself failed to start.
pub(super) fn fatal(error: &Error) {
    if INSTALLED.get().is_none() {
        let json = env::var("IGO_LOG__FORMAT").is_ok_and(|format| format == "json");
        let format = if json { "json" } else { "text" };
        let _checked_below = install(&Config::default().set("log.format", format));
    }
    if dispatcher::get_default(|subscriber| subscriber.is::<NoSubscriber>()) {
        let _nowhere_to_say_so = writeln!(io::stderr(), "cannot start: {error:#}");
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
            Ok((log_filter(config, &level)?.to_string(), format))
        };
        declared::verify(include_str!("../../settings.toml"), "log", &Config::default(), read)
            .unwrap();
    }
}
