//! The service's standard error, which is passed on except for the routine steps of a reload.

use std::{
    io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write},
    thread::{self, JoinHandle},
};

use anstyle::AnsiColor;
use serde::Deserialize;

use crate::say::FAINT;

/// The watcher sends these through the service's own pipe, so that each takes effect exactly after
/// the lines that were written before it.
const HIDE: &[u8] = b"\0igo: hide\n";
const SHOW: &[u8] = b"\0igo: show\n";
const END: &[u8] = b"\0igo: end\n";

/// Dropping this waits until all that has been written is passed on.
pub(super) struct Log {
    pipe: PipeWriter,
    relay: Option<JoinHandle<()>>,
    hides_steps: bool,
}

/// The start of a line of igo's log, in either format.
#[derive(Deserialize)]
struct Line<'a> {
    timestamp: &'a str,
    level: &'a str,
    target: &'a str,
}

impl Log {
    /// Returns the log, and the pipe for the service to write to.
    pub(super) fn open() -> io::Result<(Self, PipeWriter)> {
        let (reader, pipe) = io::pipe()?;
        let theirs = pipe.try_clone()?;
        let relay = thread::Builder::new().spawn(move || relay(reader))?;
        Ok((Self { pipe, relay: Some(relay), hides_steps: false }, theirs))
    }

    /// Sets whether igo's own lines at the level `info` are left out.
    pub(super) fn hide_steps(&mut self, hides: bool) {
        if self.hides_steps != hides {
            self.hides_steps = hides;
            self.send(if hides { HIDE } else { SHOW });
        }
    }

    fn send(&mut self, mark: &[u8]) {
        // This fails only if the relay has ended.
        let _ = self.pipe.write_all(mark);
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        // The pipe may never close, since a daemon that the service has started can hold it.
        self.send(END);
        if let Some(relay) = self.relay.take() {
            // A panic of that thread has been printed.
            let _ = relay.join();
        }
    }
}

fn relay(pipe: PipeReader) {
    let mut pipe = BufReader::new(pipe);
    let mut hides_steps = false;
    let mut line = Vec::new();
    while pipe.read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        let Some(mark) = [HIDE, SHOW, END].into_iter().find(|mark| line.ends_with(mark)) else {
            pass_on(&line, hides_steps);
            line.clear();
            continue;
        };
        // What is left is the start of a line that the service has not ended yet.
        line.truncate(line.len() - mark.len());
        if mark == END {
            break;
        }
        hides_steps = mark == HIDE;
    }
    pass_on(&line, false);
}

fn pass_on(bytes: &[u8], hides_steps: bool) {
    let text = str::from_utf8(bytes).unwrap_or_default();
    let as_text = Line::of_text(text);
    let is_step = match &as_text {
        Some(line) => line.is_step(),
        None => serde_json::from_str::<Line<'_>>(text).is_ok_and(|line| line.is_step()),
    };
    if hides_steps && is_step {
        return;
    }
    // If standard error is closed, there is nowhere to say so.
    let _ = match as_text {
        Some(line) => anstream::stderr().write_all(line.coloured(text).as_bytes()),
        None => io::stderr().write_all(bytes),
    };
}

impl<'a> Line<'a> {
    fn of_text(text: &'a str) -> Option<Self> {
        let mut words = text.split_whitespace();
        let (timestamp, level) = (words.next()?, words.next()?);
        let target = words.next()?.strip_suffix(':')?;
        let is_log = text.starts_with(timestamp) && humantime::parse_rfc3339(timestamp).is_ok();
        is_log.then_some(Self { timestamp, level, target })
    }

    fn is_step(&self) -> bool {
        self.level == "INFO" && self.target == "igo"
    }

    /// Gives `text` the colours that the service leaves out because it writes to a pipe.
    fn coloured(&self, text: &str) -> String {
        let Self { timestamp, level, .. } = self;
        let colour = match *level {
            "ERROR" => AnsiColor::Red,
            "WARN" => AnsiColor::Yellow,
            "INFO" => AnsiColor::Green,
            _ => AnsiColor::Blue,
        };
        let style = colour.on_default();
        let rest = text[timestamp.len()..].replacen(level, &format!("{style}{level}{style:#}"), 1);
        format!("{FAINT}{timestamp}{FAINT:#}{rest}")
    }
}
