//! All that a rehearsal has seen, before any of it is judged.

use std::time::Instant;

use super::jobs::{FailedJob, HandOver};
use crate::drill::{
    balancer::Release,
    log::Log,
    outcome::{Finding, Round},
    record::Stage,
    timeline::{Life, Slice},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Before,
    Migrating,
    Both,
    After,
    Rollback,
}

pub(super) struct Observed {
    /// The phases that were reached, of which the first is the baseline.
    pub(super) phases: Vec<(PhaseNotes, Stage)>,
    pub(super) slices: Vec<Slice>,
    pub(super) load_ended: Instant,
    pub(super) notes: Notes,
}

/// What has happened in one phase, apart from its requests.
pub(super) struct PhaseNotes {
    pub(super) phase: Phase,
    pub(super) failed_jobs: Vec<FailedJob>,
    pub(super) hand_overs: Vec<JobsLeft>,
}

pub(super) struct JobsLeft {
    pub(super) by: Release,
    pub(super) to: Release,
    pub(super) outcome: HandOver,
}

/// What belongs to no single phase.
#[derive(Default)]
pub(super) struct Notes {
    /// The newest migration, if the deploy has applied any.
    pub(super) migrated_to: Option<i32>,
    pub(super) stops: Vec<Stop>,
    pub(super) lives: Vec<Life>,
    /// What needs no judging: a step that has failed, and the findings of the check.
    pub(super) findings: Vec<Finding>,
}

pub(super) struct Stop {
    pub(super) release: Release,
    pub(super) round: Round,
    pub(super) log: Log,
    /// What its shutdown did wrong.
    pub(super) findings: Vec<Finding>,
}

impl Phase {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Before => "before",
            Self::Migrating => "migrating",
            Self::Both => "both",
            Self::After => "after",
            Self::Rollback => "rollback",
        }
    }
}

impl PhaseNotes {
    pub(super) fn new(phase: Phase) -> Self {
        Self { phase, failed_jobs: Vec::new(), hand_overs: Vec::new() }
    }
}
