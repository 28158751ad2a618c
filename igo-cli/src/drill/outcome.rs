//! What a drill found. As JSON this is a format that scripts rely on, so fields are only ever added.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    iter::Sum,
    ops::AddAssign,
    time::{Duration, Instant, SystemTime},
};

use hyper::StatusCode;
use serde::{Deserialize, Serialize, Serializer};

use super::{balancer::Release, timeline::Timeline};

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
    /// With `--from`, one for each time that a release was stopped.
    pub(super) rounds: Vec<Round>,
    #[serde(flatten)]
    pub(super) rehearsal: Option<Rehearsal>,
    /// The rehearsal, or the worst round.
    #[serde(skip)]
    pub(super) timeline: Timeline,
}

/// What `--from` adds to a report.
#[derive(Serialize)]
pub(super) struct Rehearsal {
    /// The old release's commit.
    pub(super) from: String,
    pub(super) deploy: Vec<DeployPhase>,
}

#[derive(Serialize)]
pub(super) struct DeployPhase {
    pub(super) phase: &'static str,
    #[serde(rename = "duration_ms", serialize_with = "millis")]
    pub(super) duration: Duration,
    #[serde(flatten)]
    pub(super) tally: Tally,
    #[serde(rename = "slowest_ms", serialize_with = "millis")]
    pub(super) slowest: Duration,
    /// How many jobs that had been held back were left to the release that served.
    pub(super) jobs_left: u64,
    pub(super) jobs_failed: u64,
}

#[derive(Serialize)]
pub(super) struct Finding {
    pub(super) kind: &'static str,
    /// Whether it fails the drill.
    pub(super) fails: bool,
    pub(super) summary: String,
    pub(super) advice: Cow<'static, str>,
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
    pub(super) server_errors: u64,
    /// When the first request that got a 5xx was sent.
    pub(super) first_server_error: Option<Instant>,
    pub(super) slowest: Duration,
}

/// The result of one round. Times are measured from the signal.
#[derive(Default, Serialize)]
pub(super) struct Round {
    #[serde(flatten)]
    pub(super) tally: Tally,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) release: Option<Release>,
    #[serde(skip)]
    pub(super) signalled_at: Option<SystemTime>,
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

impl Finding {
    pub(super) fn failure(
        kind: &'static str,
        summary: String,
        advice: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self { kind, fails: true, summary, advice: advice.into() }
    }

    pub(super) fn hint(
        kind: &'static str,
        summary: String,
        advice: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self { fails: false, ..Self::failure(kind, summary, advice) }
    }
}

impl Round {
    /// Orders rounds from the best to the worst.
    pub(super) fn badness(&self) -> impl Ord + use<> {
        (!self.ending.is_clean(), self.tally.lost, self.ending.after())
    }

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
    pub(super) fn answer(
        &mut self,
        request: String,
        status: StatusCode,
        sent: Instant,
        latency: Duration,
    ) {
        self.answered += 1;
        *self.statuses.entry(status.as_u16()).or_default() += 1;
        *self.by_request.entry(request).or_default() += Answers {
            total: 1,
            errors: (status.as_u16() >= 400).into(),
            server_errors: status.is_server_error().into(),
            first_server_error: status.is_server_error().then_some(sent),
            slowest: latency,
        };
    }

    pub(super) fn server_errors(&self) -> u64 {
        self.statuses.range(500..600).map(|(_, count)| count).sum()
    }

    pub(super) fn slowest(&self) -> Duration {
        self.by_request.values().map(|answers| answers.slowest).max().unwrap_or_default()
    }
}

impl AddAssign for Answers {
    fn add_assign(&mut self, other: Self) {
        self.total += other.total;
        self.errors += other.errors;
        self.server_errors += other.server_errors;
        let first_errors = [self.first_server_error, other.first_server_error];
        self.first_server_error = first_errors.into_iter().flatten().min();
        self.slowest = self.slowest.max(other.slowest);
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut sum = Self::default();
        for tally in tallies {
            sum += tally;
        }
        sum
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
            *self.by_request.entry(request).or_default() += theirs;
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
