//! How a claimed job can end, and the statements that store it.

use std::time::Duration;

use igo_core::{Result, anyhow::bail};

use super::{Claim, Param, Store};
use crate::options::MAX_SCHEDULE_DISTANCE;

/// The outcome of a claimed job.
pub(crate) enum Outcome {
    Done,
    /// The job has stored that it is done, in a transaction of its own.
    Completed,
    /// Without a wait, the failure is final.
    Failed {
        error: String,
        wait: Option<Duration>,
    },
    /// The job goes back as it was claimed.
    Unbegun,
    Snoozed(Duration),
    /// The job has chosen to go on in another attempt, with a new payload unless it has saved one.
    Resumed {
        payload: Option<String>,
    },
    /// The drain has dropped the job.
    Interrupted,
    /// The job's replica is presumed dead.
    Abandoned {
        wait: Duration,
    },
    /// The database has refused the job's real outcome, so it is kept as failed.
    SetAside {
        error: String,
    },
}

/// A claimed job whose outcome has yet to be stored.
pub(crate) struct Ended {
    pub(crate) claim: Claim,
    pub(crate) outcome: Outcome,
}

/// What storing an outcome has led to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Fate {
    Stored,
    /// It is stored, and the job has now been handed back this often in a row without progress.
    HandedBack(i32),
    /// The job was abandoned after it had saved new progress, so the attempt does not count.
    Spared,
    /// The job had been recovered from this attempt, and is now deleted as done.
    Late,
    /// The job is deleted, since another had taken its key.
    Replaced,
    /// The job is deleted, since an operator had cancelled it.
    Cancelled,
    /// Nothing is stored, since the attempt no longer held the job.
    Lost,
    /// Nothing is stored yet, since a transaction has locked the job's row.
    Busy,
}

/// The arguments of `igo_release` for one outcome.
#[derive(Default)]
struct Release<'a> {
    outcome: &'static str,
    error: Option<&'a str>,
    wait: Option<Duration>,
    payload: Option<&'a str>,
}

impl Outcome {
    /// Whether the job is due again at once.
    pub(crate) fn leaves_job_due(&self) -> bool {
        matches!(self, Self::Unbegun | Self::Resumed { .. } | Self::Interrupted)
    }

    /// Returns `None` for a job that is done.
    fn as_release(&self) -> Option<Release<'_>> {
        let plain = |outcome| Release { outcome, ..Release::default() };
        Some(match self {
            Self::Done | Self::Completed => return None,
            Self::Failed { error, wait } => {
                Release { error: Some(error), wait: *wait, ..plain("failed") }
            }
            Self::Unbegun => plain("returned"),
            Self::Snoozed(wait) => Release { wait: Some(*wait), ..plain("returned") },
            Self::Resumed { payload } => {
                Release { payload: payload.as_deref(), ..plain("handed back") }
            }
            Self::Interrupted => plain("handed back"),
            Self::Abandoned { wait } => Release {
                error: Some("its replica was killed, or could not reach the database"),
                wait: Some(*wait),
                ..plain("abandoned")
            },
            Self::SetAside { error } => Release { error: Some(error), ..plain("set aside") },
        })
    }
}

impl Fate {
    fn from_sql(name: &str, hand_backs: Option<i32>) -> Result<Self> {
        Ok(match name {
            "stored" => hand_backs.map_or(Self::Stored, Self::HandedBack),
            "spared" => Self::Spared,
            "late" => Self::Late,
            "replaced" => Self::Replaced,
            "cancelled" => Self::Cancelled,
            "lost" => Self::Lost,
            "busy" => Self::Busy,
            other => bail!("the database gave a job the unknown fate {other:?}"),
        })
    }
}

impl Store {
    /// Stores outcomes in one statement, and returns their fates in the same order. Either all of
    /// them are [`Outcome::Done`] or none is.
    pub(crate) async fn record(&self, ended: &[Ended]) -> Result<Vec<Fate>> {
        if ended.iter().any(|ended| matches!(ended.outcome, Outcome::Done)) {
            self.complete(ended).await
        } else {
            self.release(ended).await
        }
    }

    async fn complete(&self, done: &[Ended]) -> Result<Vec<Fate>> {
        const COMPLETE: &str = "select place, fate from graphile_worker.igo_complete($1, $2, $3)";
        let ids: Vec<_> = done.iter().map(|ended| ended.claim.id).collect();
        let marks: Vec<_> = done.iter().map(|ended| ended.claim.mark).collect();
        let mut fates = vec![Fate::Stored; done.len()];
        for row in self.query(COMPLETE, &[&&*self.replica, &ids, &marks]).await? {
            fates[row.get::<_, i64>(0) as usize - 1] = Fate::from_sql(row.get(1), None)?;
        }
        Ok(fates)
    }

    async fn release(&self, ended: &[Ended]) -> Result<Vec<Fate>> {
        const RELEASE: &str = "
            select place, released.*
            from unnest($1, $2, $3, $4, $5, $6, $7, $8)
                as given (place, holder, id, claim, outcome, error, wait, payload),
            graphile_worker.igo_release(holder, id, claim, outcome, error, wait, payload) as released";
        let mut fates = vec![Fate::Stored; ended.len()];
        let mut columns = ReleaseColumns::default();
        for (place, Ended { claim, outcome }) in ended.iter().enumerate() {
            if let Some(release) = outcome.as_release() {
                columns.push(place, claim, release);
            }
        }
        if columns.places.is_empty() {
            return Ok(fates);
        }
        for row in self.query(RELEASE, &columns.params()).await? {
            fates[row.get::<_, i64>(0) as usize] = Fate::from_sql(row.get(1), row.get(2))?;
        }
        Ok(fates)
    }
}

#[derive(Default)]
struct ReleaseColumns<'a> {
    places: Vec<i64>,
    holders: Vec<&'a str>,
    ids: Vec<i64>,
    marks: Vec<Option<i64>>,
    outcomes: Vec<&'a str>,
    errors: Vec<Option<&'a str>>,
    waits: Vec<Option<f64>>,
    payloads: Vec<Option<&'a str>>,
}

impl<'a> ReleaseColumns<'a> {
    fn push(&mut self, place: usize, claim: &'a Claim, release: Release<'a>) {
        self.places.push(place as i64);
        self.holders.push(&claim.holder);
        self.ids.push(claim.id);
        self.marks.push(claim.mark);
        self.outcomes.push(release.outcome);
        self.errors.push(release.error);
        self.waits.push(release.wait.map(|wait| wait.min(MAX_SCHEDULE_DISTANCE).as_secs_f64()));
        self.payloads.push(release.payload);
    }

    fn params(&self) -> [&dyn Param; 8] {
        let Self { places, holders, ids, marks, outcomes, errors, waits, payloads } = self;
        [places, holders, ids, marks, outcomes, errors, waits, payloads]
    }
}
