//! What the doctor found, as text or as JSON.

use std::{fmt, time::Duration};

use anstyle::{AnsiColor, Style};
use igo_project::{plain, settings::Settings};
use serde_json::{Value as Json, json};

use crate::{
    finding::{Finding, Verdict},
    model::{Deployment, Value},
};

const GOOD: Style = AnsiColor::Green.on_default().bold();
const BAD: Style = AnsiColor::Red.on_default().bold();
const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
const FAINT: Style = Style::new().dimmed();

/// What the doctor found. It is displayed as text for a terminal, with colours.
pub struct Report {
    /// The kill time from the project's production settings, if those can be read.
    pub(crate) kill_time: Option<KillTime>,
    pub(crate) files: Vec<String>,
    pub(crate) deployments: Vec<Judged>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) fixed: Vec<Finding>,
}

pub(crate) struct KillTime {
    time: Duration,
    /// The settings that it is the sum of.
    formula: &'static str,
}

impl KillTime {
    pub(crate) fn of(settings: &Settings) -> Self {
        Self { time: settings.kill_time(), formula: settings.kill_time_formula() }
    }
}

pub(crate) struct Judged {
    pub(crate) deployment: Deployment,
    /// The app's HTTP port, if that is known.
    pub(crate) http_port: Option<u16>,
}

impl Report {
    /// How many findings are wrong.
    pub fn wrong(&self) -> usize {
        self.count(Verdict::Wrong)
    }

    /// How many things the doctor could not check.
    pub fn not_checked(&self) -> usize {
        self.count(Verdict::NotChecked)
    }

    /// The report as `igo doctor --json` prints it.
    pub fn to_json(&self) -> Json {
        json!({
            "kill_time_ms": self.kill_time.as_ref().map(|kill_time| milliseconds(kill_time.time)),
            "files": self.files,
            "deployments": Vec::from_iter(self.deployments.iter().map(deployment)),
            "findings": Vec::from_iter(self.findings.iter().map(finding)),
            "fixed": Vec::from_iter(self.fixed.iter().map(finding)),
            "summary": {
                "sound": self.count(Verdict::Sound),
                "wrong": self.wrong(),
                "not_checked": self.not_checked(),
            },
        })
    }

    pub(crate) fn fixable(&self) -> usize {
        self.findings.iter().filter(|finding| finding.fix.is_some()).count()
    }

    fn count(&self, verdict: Verdict) -> usize {
        self.findings.iter().filter(|finding| finding.verdict == verdict).count()
    }
}

/// Leaves the deployments out, since their variables and commands may hold secrets.
impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Report").field("files", &self.files).finish_non_exhaustive()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(KillTime { time, formula }) = &self.kill_time {
            writeln!(f, "In production the kill time is {time:?}: {formula}.\n")?;
        }
        for Finding { place, what, fix, .. } in &self.fixed {
            let now = fix.as_ref().map_or("", |fix| fix.text.trim());
            writeln!(f, "{GOOD}fixed{GOOD:#}        {place}: {}", plain(what))?;
            writeln!(f, "             now: {}", plain(now))?;
        }
        for Finding { verdict, place, what, why, .. } in &self.findings {
            let (style, label) = match verdict {
                Verdict::Wrong => (BAD, "wrong"),
                Verdict::NotChecked => (CAUTION, "not checked"),
                Verdict::Note => (FAINT, "note"),
                Verdict::Sound => continue,
            };
            writeln!(f, "{style}{label:11}{style:#}  {place}: {}", plain(what))?;
            if !why.is_empty() {
                writeln!(f, "             {}", plain(why))?;
            }
        }
        let sound = self.count(Verdict::Sound);
        if sound < self.findings.len() + self.fixed.len() {
            writeln!(f)?;
        }
        writeln!(f, "Read: {}", plain(&self.files.join(", ")))?;
        writeln!(f, "{sound} sound, {} wrong, {} not checked.", self.wrong(), self.not_checked())?;
        if self.fixable() > 0 {
            writeln!(f, "`igo doctor --fix` mends {}.", self.fixable())?;
        }
        Ok(())
    }
}

fn finding(finding: &Finding) -> Json {
    json!({
        "verdict": finding.verdict,
        "rule": finding.rule,
        "file": finding.place.source.name.to_string_lossy(),
        "line": finding.place.line(),
        "message": finding.what,
        "reason": finding.why,
        "fixable": finding.fix.is_some(),
    })
}

/// Converts a deployment to JSON, with `null` for unknown values. Variables and commands are left
/// out, since they may hold secrets.
fn deployment(Judged { deployment, http_port }: &Judged) -> Json {
    let grace = deployment.grace.as_ref().and_then(|grace| match &grace.field.value {
        Value::Absent => Some(grace.default),
        value => value.known().copied(),
    });
    let targets = deployment.routes.iter().flat_map(|route| &route.targets).map(Value::known);
    json!({
        "manager": deployment.manager.name(),
        "file": deployment.place.source.name.to_string_lossy(),
        "line": deployment.place.line(),
        "grace_ms": grace.map(milliseconds),
        "stop_signal": deployment.process.stop_signal.known(),
        "target_ports": Vec::from_iter(targets),
        "http_port": http_port,
    })
}

fn milliseconds(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}
