//! What a drill found. As JSON this is a format that scripts rely on, so fields are only ever added.

use std::{collections::BTreeMap, ops::AddAssign, time::Duration};

use hyper::StatusCode;
use serde::{Deserialize, Serialize, Serializer};

#[derive(Serialize)]
pub(super) struct Report {
    pub(super) passed: bool,
    #[serde(flatten)]
    pub(super) tally: Tally,
    pub(super) signal: &'static str,
    pub(super) clients: u16,
    #[serde(rename = "kill_time_ms", serialize_with = "millis")]
    pub(super) kill_time: Duration,
    pub(super) findings: Vec<Finding>,
    pub(super) rounds: Vec<Round>,
}

#[derive(Serialize)]
pub(super) struct Finding {
    pub(super) kind: &'static str,
    /// Whether it fails the drill.
    pub(super) fails: bool,
    pub(super) summary: String,
    pub(super) advice: &'static str,
}

#[derive(Clone, Default, Serialize)]
pub(super) struct Tally {
    pub(super) answered: u64,
    /// Requests that the drain guard rejected with a 503.
    pub(super) rejected: u64,
    /// Connection attempts that were refused, so no request was sent.
    pub(super) refused: u64,
    pub(super) lost: u64,
    pub(super) lost_before_signal: u64,
    /// The answers, by status.
    pub(super) statuses: BTreeMap<u16, u64>,
    /// The answers, by the request's name.
    #[serde(skip)]
    pub(super) by_request: BTreeMap<String, Answers>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Answers {
    pub(super) total: u64,
    /// Those that were a 4xx or a 5xx.
    pub(super) errors: u64,
}

/// The result of one round. Times are measured from the signal.
#[derive(Default, Serialize)]
pub(super) struct Round {
    #[serde(flatten)]
    pub(super) tally: Tally,
    pub(super) has_probe: bool,
    #[serde(rename = "readiness_failed_ms", serialize_with = "optional_millis")]
    pub(super) readiness_failed: Option<Duration>,
    #[serde(rename = "port_closed_ms", serialize_with = "optional_millis")]
    pub(super) port_closed: Option<Duration>,
    #[serde(flatten)]
    pub(super) ending: ProcessOutcome,
    /// Processes that outlived the one that was signalled.
    pub(super) left_behind: usize,
    pub(super) reload_failure: Option<String>,
    pub(super) first_logged_error: Option<String>,
    pub(super) phases: Vec<Phase>,
    pub(super) blockers: Vec<Blocker>,
    pub(super) failures: Vec<String>,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(tag = "ending", rename_all = "snake_case")]
pub(super) enum ProcessOutcome {
    Exited {
        #[serde(rename = "exit_code")]
        code: i32,
        #[serde(rename = "exited_ms", serialize_with = "millis")]
        after: Duration,
    },
    /// The process was terminated by a signal.
    Signalled {
        #[serde(rename = "exit_signal")]
        signal: i32,
        #[serde(rename = "exited_ms", serialize_with = "millis")]
        after: Duration,
    },
    /// The process was still running at the kill time.
    Killed {
        #[serde(rename = "exited_ms", serialize_with = "millis")]
        after: Duration,
    },
    /// The process kept running after a SIGHUP.
    #[default]
    Stayed,
}

#[derive(Serialize)]
pub(super) struct Phase {
    pub(super) name: String,
    #[serde(rename = "began_ms", serialize_with = "millis")]
    pub(super) began: Duration,
    #[serde(rename = "duration_ms", serialize_with = "millis")]
    pub(super) duration: Duration,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Blocker {
    pub(super) owner: String,
    #[serde(alias = "blocker")]
    pub(super) what: String,
    pub(super) age_ms: u64,
    pub(super) location: Option<String>,
    #[serde(default)]
    pub(super) cut: bool,
}

impl Round {
    pub(super) fn cut_work(&self) -> bool {
        self.blockers.iter().any(|blocker| blocker.cut)
    }

    pub(super) fn was_killed(&self) -> bool {
        matches!(self.ending, ProcessOutcome::Killed { .. })
    }
}

impl ProcessOutcome {
    pub(super) fn after(self) -> Option<Duration> {
        match self {
            Self::Exited { after, .. } | Self::Signalled { after, .. } | Self::Killed { after } => {
                Some(after)
            }
            Self::Stayed => None,
        }
    }

    pub(super) fn is_clean(self) -> bool {
        matches!(self, Self::Exited { code: 0, .. } | Self::Stayed)
    }
}

impl Tally {
    pub(super) fn answer(&mut self, request: String, status: StatusCode) {
        self.answered += 1;
        *self.statuses.entry(status.as_u16()).or_default() += 1;
        let answers = self.by_request.entry(request).or_default();
        answers.total += 1;
        if status.as_u16() >= 400 {
            answers.errors += 1;
        }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.answered += other.answered;
        self.rejected += other.rejected;
        self.refused += other.refused;
        self.lost += other.lost;
        self.lost_before_signal += other.lost_before_signal;
        for (request, theirs) in other.by_request {
            let ours = self.by_request.entry(request).or_default();
            ours.total += theirs.total;
            ours.errors += theirs.errors;
        }
        for (status, count) in other.statuses {
            *self.statuses.entry(status).or_default() += count;
        }
    }
}

fn millis<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    optional_millis(&Some(*duration), serializer)
}

fn optional_millis<S: Serializer>(
    time: &Option<Duration>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    time.map(|time| time.as_millis() as u64).serialize(serializer)
}
