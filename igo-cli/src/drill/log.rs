//! Collects the server's output: its last lines and, for an igo app, the log of its shutdown.

use std::{
    collections::{HashMap, VecDeque},
    io::{self, BufRead, BufReader, PipeReader, Read},
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime},
};

use igo_project::plain;
use parking_lot::Mutex;
use serde::Deserialize;

use super::outcome::{Blocker, Phase, Round};
use crate::compat;

const KEPT_LINES: usize = 10;
const KEPT_COMPLAINTS: usize = 10_000;
const MAX_LINE: u64 = 64 << 10;

pub(super) struct Log {
    collected: Arc<Mutex<Collected>>,
    reader: JoinHandle<()>,
}

#[derive(Default)]
struct Collected {
    last: VecDeque<String>,
    steps: Vec<Line>,
    reload: Option<Reload>,
    /// Each different warning and error outside a shutdown, by its text.
    complaints: HashMap<String, Complaint>,
}

#[derive(Clone, Copy)]
struct Complaint {
    is_error: bool,
    first_seen: Instant,
}

#[derive(Clone)]
pub(super) enum Reload {
    UnderWay,
    Failed(String),
}

/// A line of igo's JSON log.
#[derive(Deserialize)]
struct Line {
    timestamp: String,
    level: String,
    target: String,
    message: String,
    shutdown_id: Option<String>,
    phase: Option<String>,
    /// The state of a reload, such as `started` or `failed`.
    reload: Option<String>,
    #[serde(flatten)]
    blocker: Option<Blocker>,
}

/// A summary of the first shutdown in an igo app's log. Later ones are ignored, because after a
/// reload the new process logs its own shutdown to the same pipe.
#[derive(Default)]
struct ShutdownSummary {
    phases: Vec<Phase>,
    blockers: Vec<Blocker>,
    failures: Vec<String>,
}

impl Log {
    pub(super) fn follow(pipe: PipeReader) -> io::Result<Self> {
        let collected = Arc::<Mutex<Collected>>::default();
        let shared = collected.clone();
        let reader = thread::Builder::new().spawn(move || {
            let mut pipe = BufReader::new(pipe);
            let mut line = Vec::new();
            while pipe
                .by_ref()
                .take(MAX_LINE)
                .read_until(b'\n', &mut line)
                .is_ok_and(|length| length > 0)
            {
                shared.lock().record_line(String::from_utf8_lossy(&line).trim_end());
                line.clear();
            }
        })?;
        Ok(Self { collected, reader })
    }

    /// Waits up to a second for the rest of the output. Call it after the server has exited.
    pub(super) fn wait_for_eof(&self) {
        let deadline = Instant::now() + Duration::from_secs(1);
        while !self.reader.is_finished() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
    }

    pub(super) fn describe_last_lines(&self) -> String {
        let collected = self.collected.lock();
        if collected.last.is_empty() {
            return "It wrote nothing.".into();
        }
        let mut description = String::from("It last wrote:");
        for line in &collected.last {
            description += &format!("\n  {line}");
        }
        description
    }

    pub(super) fn reload(&self) -> Option<Reload> {
        self.collected.lock().reload.clone()
    }

    /// The first error, or else the first warning, that was logged from `time` on and not before.
    pub(super) fn new_complaint_since(&self, time: Instant) -> Option<String> {
        let collected = self.collected.lock();
        let new = collected.complaints.iter().filter(|(_, complaint)| complaint.first_seen >= time);
        let first = new.min_by_key(|(_, complaint)| (!complaint.is_error, complaint.first_seen));
        first.map(|(text, _)| text.clone())
    }

    /// Why a process has failed: the first failure of its shutdown, or else its last line.
    pub(super) fn cause_of_failure(&self) -> String {
        let first = self.shutdown_summary(SystemTime::now()).failures.into_iter().next();
        let cause = first.or_else(|| self.collected.lock().last.back().cloned());
        cause.unwrap_or_else(|| "it wrote nothing".into())
    }

    /// Adds to `round` what only the log knows.
    pub(super) fn complete(&self, round: &mut Round) {
        let summary = self.shutdown_summary(round.signalled_at.unwrap_or_else(SystemTime::now));
        round.phases = summary.phases;
        round.blockers = summary.blockers;
        round.failures = summary.failures;
        round.first_logged_error = self.first_error();
        if let Some(Reload::Failed(reason)) = self.reload() {
            round.reload_failure = Some(reason);
        }
    }

    /// The first error that an igo app logged, apart from those of its shutdown.
    fn first_error(&self) -> Option<String> {
        let collected = self.collected.lock();
        let errors = collected.complaints.iter().filter(|(_, complaint)| complaint.is_error);
        errors.min_by_key(|(_, complaint)| complaint.first_seen).map(|(text, _)| text.clone())
    }

    fn shutdown_summary(&self, signalled: SystemTime) -> ShutdownSummary {
        let collected = self.collected.lock();
        let mut summary = ShutdownSummary::default();
        let first = collected.steps.first().map(|line| &line.shutdown_id);
        for line in collected.steps.iter().filter(|line| Some(&line.shutdown_id) == first) {
            let logged = humantime::parse_rfc3339(&line.timestamp).unwrap_or(signalled);
            let at = logged.duration_since(signalled).unwrap_or_default();
            summary.add(line, at);
        }
        summary
    }
}

impl Line {
    fn reload(&self) -> Option<&str> {
        self.reload.as_deref().or_else(|| compat::reload_state(&self.message))
    }
}

impl Collected {
    fn record_line(&mut self, text: &str) {
        let line = serde_json::from_str::<Line>(text).ok();
        let said = line.as_ref().map_or(text, |line| &line.message);
        let said = plain(&said[..said.floor_char_boundary(500)]);
        if let Some(line @ Line { shutdown_id: None, .. }) = &line
            && matches!(line.level.as_str(), "ERROR" | "WARN")
            && self.complaints.len() < KEPT_COMPLAINTS
        {
            let complaint =
                Complaint { is_error: line.level == "ERROR", first_seen: Instant::now() };
            self.complaints.entry(said.clone()).or_insert(complaint);
        }
        self.last.push_back(said);
        if self.last.len() > KEPT_LINES {
            self.last.pop_front();
        }
        match line.filter(|line| line.target == "igo") {
            Some(line) if line.shutdown_id.is_some() => self.steps.push(line),
            Some(line) => match line.reload() {
                Some("started") => self.reload = Some(Reload::UnderWay),
                Some("failed" | "called_off" | "refused") => {
                    self.reload = Some(Reload::Failed(line.message))
                }
                _ => {}
            },
            None => {}
        }
    }
}

impl ShutdownSummary {
    fn add(&mut self, line: &Line, at: Duration) {
        if let Some(current) = self.phases.last_mut() {
            current.duration = at.saturating_sub(current.began);
        }
        let name = line.phase.as_deref().unwrap_or_default();
        match (&line.blocker, name) {
            (Some(blocker), _) => {
                // The app logs each blocker again every second, so keep only the latest entry.
                let same = |old: &Blocker| old.owner == blocker.owner && old.what == blocker.what;
                self.blockers.retain(|old| !same(old));
                self.blockers.push(Blocker { cut: name == "timeout_reached", ..blocker.clone() });
            }
            (None, "error" | "timeout_reached") => {
                let message = line.message.split_once("] ").map_or("", |(_, message)| message);
                self.failures.push(message.to_owned());
            }
            (None, "signal_received" | "requested" | "server_closing" | "complete") => {}
            (None, _) if self.phases.iter().any(|phase| phase.name == name) => {}
            (None, _) => {
                self.phases.push(Phase { name: name.into(), began: at, duration: Duration::ZERO });
            }
        }
    }
}
