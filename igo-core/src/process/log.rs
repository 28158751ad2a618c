//! The log: text or JSON lines on standard error, which never block the app.

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    env,
    fmt::{self, Write},
    io::{self, IsTerminal, Write as _},
    panic,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Context;
use serde::Deserialize;
use tracing::{
    Dispatch, dispatcher, field::Field, level_filters::LevelFilter, subscriber::NoSubscriber,
};
use tracing_log::{AsLog, LogTracer};
use tracing_subscriber::{
    field::RecordFields,
    fmt::{FormatFields, format::Writer},
};

use super::log_queue::LogQueue;
use crate::{Config, Error, Result, config::log_filter, journal::Style};

/// At the level `debug`, this module logs the parameters of every query, secrets among them.
const LOGS_PARAMETERS: &str = "tokio_postgres::query";
pub(super) const FLUSH: Duration = Duration::from_millis(250);

static INSTALLED: OnceLock<(LogQueue, Format)> = OnceLock::new();
/// Set when `App::run` or `App::exec` returns. From then on nobody waits for the queue.
static CLOSED: AtomicBool = AtomicBool::new(false);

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
    let builder = tracing_subscriber::fmt().with_env_filter(filter).with_writer(queue.clone());
    let colour = io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none_or(|v| v.is_empty());
    let subscriber: Dispatch = match settings.format {
        Format::Json => builder.json().flatten_event(true).into(),
        Format::Text => builder.with_ansi(colour).fmt_fields(TextFields).into(),
    };
    if dispatcher::set_global_default(subscriber).is_ok() {
        INSTALLED.get_or_init(|| (queue, settings.format));
        // A logger that the program installed for the `log` crate keeps that crate's lines.
        let bridge = LogTracer::builder().with_max_level(LevelFilter::current().as_log());
        let _has_a_logger = bridge.ignore_crate(LOGS_PARAMETERS).init();
        log_panics();
    }
    Ok(())
}

/// Replaces the default hook, which writes to standard error itself: that may block and is not JSON.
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
        Some((_, Format::Text)) => Style::Text,
        _ => Style::Fields,
    }
}

/// Waits until everything logged has been written: for 250 ms at most, and not past `by`.
pub(super) fn flush(by: Instant) {
    if let Some((queue, _)) = INSTALLED.get() {
        queue.flush(by.min(Instant::now() + FLUSH));
    }
}

/// Sends later panics to standard error directly, since nothing would flush them from the queue.
pub(super) fn close() {
    CLOSED.store(true, Ordering::Release);
}

/// Logs why there is no app to shut down, even if it is the log itself that cannot start.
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

struct TextFields;

impl<'a> FormatFields<'a> for TextFields {
    fn format_fields<R: RecordFields>(&self, mut out: Writer<'a>, fields: R) -> fmt::Result {
        let (mut gap, mut outcome) = ("", Ok(()));
        fields.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            outcome = outcome.and(match field.name() {
                // Where a line of the `log` crate came from, which its target says already.
                name if name.starts_with("log.") => return,
                "message" => write!(OneLine(&mut out), "{gap}{value:?}"),
                "backtrace" => write!(out, "{gap}backtrace={value:?}"),
                name => write!(OneLine(&mut out), "{gap}{name}={value:?}"),
            });
            gap = " ";
        });
        outcome
    }
}

/// Escapes what would let a client's text forge a line or drive a terminal.
struct OneLine<W>(W);

impl<W: Write> Write for OneLine<W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|c| match c {
            // Line separators, and the marks that reverse the direction of text.
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                write!(self.0, "{}", c.escape_unicode())
            }
            _ if c.is_control() => write!(self.0, "{}", c.escape_default()),
            _ => self.0.write_char(c),
        })
    }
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
        declared::verify(include_str!("../settings.toml"), "log", &Config::default(), read)
            .unwrap();
    }
}
