//! What the doctor found, as text or as JSON.

use std::time::Duration;

use anstream::println;
use serde_json::{Value as Json, json};

use super::{
    finding::{Finding, Verdict},
    model::{Deployment, Value},
};
use crate::say::{self, BAD, CAUTION, FAINT, GOOD};

pub(super) struct Report {
    /// The kill time from the project's production settings, if those can be read.
    pub(super) kill_time: Option<Duration>,
    pub(super) files: Vec<String>,
    /// Each deployment, with the app's HTTP port if that is known.
    pub(super) deployments: Vec<(Deployment, Option<u16>)>,
    pub(super) findings: Vec<Finding>,
    pub(super) fixed: Vec<Finding>,
}

impl Report {
    pub(super) fn count(&self, verdict: Verdict) -> usize {
        self.findings.iter().filter(|finding| finding.verdict == verdict).count()
    }

    pub(super) fn print(&self) {
        if let Some(kill_time) = self.kill_time {
            println!("In production the kill time is {kill_time:?}: delay + timeout + 5s.\n");
        }
        for finding in &self.fixed {
            let new = finding.fix.iter().map(|fix| say::plain(fix.text.trim())).collect::<String>();
            println!(
                "{GOOD}fixed{GOOD:#}        {}: {}\n             now: {new}",
                finding.place,
                say::plain(&finding.what)
            );
        }
        for finding in &self.findings {
            let (style, label) = match finding.verdict {
                Verdict::Wrong => (BAD, "wrong"),
                Verdict::NotChecked => (CAUTION, "not checked"),
                Verdict::Note => (FAINT, "note"),
                Verdict::Sound => continue,
            };
            println!(
                "{style}{label:11}{style:#}  {}: {}",
                finding.place,
                say::plain(&finding.what)
            );
            if !finding.why.is_empty() {
                println!("             {}", say::plain(&finding.why));
            }
        }
        let [sound, wrong, not_checked] =
            [Verdict::Sound, Verdict::Wrong, Verdict::NotChecked].map(|it| self.count(it));
        let gap = if sound < self.findings.len() + self.fixed.len() { "\n" } else { "" };
        println!("{gap}Read: {}", say::plain(&self.files.join(", ")));
        println!("{sound} sound, {wrong} wrong, {not_checked} not checked.");
        if let fixable @ 1.. = self.findings.iter().filter(|finding| finding.fix.is_some()).count()
        {
            println!("`igo doctor --fix` mends {fixable}.");
        }
    }

    pub(super) fn to_json(&self) -> Json {
        json!({
            "kill_time_ms": self.kill_time.map(milliseconds),
            "files": self.files,
            "deployments": Vec::from_iter(self.deployments.iter().map(deployment)),
            "findings": Vec::from_iter(self.findings.iter().map(finding)),
            "fixed": Vec::from_iter(self.fixed.iter().map(finding)),
            "summary": {
                "sound": self.count(Verdict::Sound),
                "wrong": self.count(Verdict::Wrong),
                "not_checked": self.count(Verdict::NotChecked),
            },
        })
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
fn deployment((deployment, http_port): &(Deployment, Option<u16>)) -> Json {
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
