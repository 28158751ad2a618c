//! How a shutdown went.

use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::{Blockers, Cause, Event, Failure, InFlight, Phase, config::millis, shutdown::Policy};

/// The outcome of a shutdown, derived from its events. Its serialized form is what the webhook
/// sends.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The id on every line of this shutdown's log.
    pub shutdown_id: String,
    /// Why it began.
    pub cause: Cause,
    /// 0 after a clean shutdown, or else the code in `shutdown.exit_codes` for the first failure.
    pub exit_code: u8,
    /// How long the whole shutdown took, including the delay.
    #[serde(rename = "duration_ms", serialize_with = "millis")]
    pub duration: Duration,
    /// How long each phase took, in order.
    #[serde(serialize_with = "serialize_phases")]
    pub phases: Vec<(Phase, Duration)>,
    /// What went wrong, in order.
    pub failures: Vec<Failure>,
    /// What was unfinished when time first ran out.
    pub cut: Blockers,
    /// The items that went back to their queues unfinished. They do not count as failures.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub handed_back: Vec<InFlight>,
    /// Every event, with the time since the shutdown began.
    #[serde(skip)]
    pub events: Vec<(Duration, Event)>,
}

impl Report {
    /// Whether nothing failed and nothing was cut.
    pub fn is_clean(&self) -> bool {
        self.failures.is_empty()
    }

    /// Describes the first failure and the oldest work that was cut, briefly enough for the part of a
    /// log that Kubernetes keeps of a failed container.
    pub(super) fn first_failure(&self) -> Option<String> {
        const MAX_BYTES: usize = 500;

        let mut text = self.failures.first()?.to_string();
        text.truncate(text.floor_char_boundary(MAX_BYTES));
        if let Some(oldest) = self.cut.oldest.first() {
            text += &format!("; cut {oldest}");
        }
        Some(text)
    }

    pub(super) fn new(events: Vec<(Duration, Event)>, duration: Duration, policy: &Policy) -> Self {
        let Some((_, Event::Began { cause, shutdown_id })) = events.first().cloned() else {
            unreachable!("a journal takes no event before `Began`");
        };
        let mut failures = Vec::new();
        let mut handed_back = Vec::new();
        let mut cut = None;
        for (_, event) in &events {
            match event {
                Event::Failed { failure } => failures.push(failure.clone()),
                Event::TimedOut { failure, blockers } => {
                    failures.push(failure.clone());
                    cut.get_or_insert_with(|| blockers.clone());
                }
                Event::HandedBack { item } => handed_back.push(item.clone()),
                _ => {}
            }
        }
        let exit_code = match failures.first() {
            Some(failure) => policy.exit_code(failure.kind),
            None => 0,
        };
        let phases = phase_durations(&events, duration);
        let cut = cut.unwrap_or_default();
        Self { shutdown_id, cause, exit_code, duration, phases, failures, cut, handed_back, events }
    }
}

/// Each phase lasts until the next one opens, and the last one until `total`.
fn phase_durations(events: &[(Duration, Event)], total: Duration) -> Vec<(Phase, Duration)> {
    let mut openings = events.iter().filter(|(_, event)| event.opens_phase()).peekable();
    let mut phases = Vec::new();
    while let Some((start, event)) = openings.next() {
        let end = match openings.peek() {
            Some((next_start, _)) => *next_start,
            None => total,
        };
        phases.push((event.phase(), end - *start));
    }
    phases
}

fn serialize_phases<S: Serializer>(
    phases: &[(Phase, Duration)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Timed {
        phase: Phase,
        #[serde(serialize_with = "millis")]
        duration_ms: Duration,
    }
    serializer.collect_seq(phases.iter().map(|&(phase, duration_ms)| Timed { phase, duration_ms }))
}
