//! Locks due jobs for this replica.

use std::{fmt, sync::Arc};

use igo_core::Result;

use super::{Param, Store};

/// A claim stops once its payloads are this large, which bounds the memory of jobs that wait.
const MAX_PAYLOAD_BYTES: i32 = 4 << 20;
/// A mark is stored as a JSON number, which Node.js reads exactly only up to here.
const MAX_MARK: i64 = 1 << 53;

/// One attempt's hold on a job.
#[derive(Debug, Clone)]
pub(crate) struct Claim {
    pub(crate) id: i64,
    pub(crate) name: Arc<str>,
    /// The replica that has locked the job.
    pub(crate) holder: Arc<str>,
    /// Tells this attempt from any other at the same job. A replica of 0.1 leaves no mark.
    pub(crate) mark: Option<i64>,
    pub(crate) attempt: u16,
    pub(crate) max_attempts: u16,
    pub(crate) is_serial: bool,
}

/// A job that has just been claimed.
pub(crate) struct Claimed {
    pub(crate) claim: Claim,
    /// The index of its name among those that were asked for.
    pub(crate) kind: usize,
    pub(crate) payload: String,
}

/// How many jobs may be claimed.
#[derive(Debug, PartialEq)]
pub(crate) struct Room {
    pub(crate) total: usize,
    /// In the order of the names that are asked for.
    pub(crate) by_kind: Vec<usize>,
}

pub(crate) struct Haul {
    /// In the order in which they should run.
    pub(crate) jobs: Vec<Claimed>,
    /// Where the next claim should go on with the walk through the serial queues, unless this one
    /// has finished it.
    pub(crate) walked_to: Option<i32>,
    /// Whether this claim has briefly hidden due jobs from other replicas, without taking them.
    pub(crate) has_left_some: bool,
}

impl Store {
    /// Registers the kinds of job with these names. Otherwise the first transaction to enqueue a
    /// kind would register it, and all others would wait for that transaction to end.
    pub(crate) async fn register_kinds(&self, names: &[Arc<str>]) -> Result {
        const REGISTER: &str = "select graphile_worker.igo_kind(name) from unnest($1) as name";
        self.query(REGISTER, &[&as_text(names)]).await?;
        Ok(())
    }

    /// Locks due jobs that have one of `names`, which uses up one attempt of each.
    pub(crate) async fn claim(
        &self,
        names: &[Arc<str>],
        room: &Room,
        walk_after: Option<i32>,
    ) -> Result<Haul> {
        const CLAIM: &str = "select * from graphile_worker.igo_claim($1, $2, $3, $4, $5, $6, $7)";
        let mark = fastrand::i64(0..MAX_MARK);
        let rooms: Vec<_> = room.by_kind.iter().map(|room| *room as i32).collect();
        let params: [&dyn Param; _] = [
            &&*self.replica,
            &mark,
            &as_text(names),
            &rooms,
            &(room.total as i32),
            &MAX_PAYLOAD_BYTES,
            &walk_after.unwrap_or(0),
        ];
        let rows = self.query(CLAIM, &params).await?;

        let mut haul =
            Haul { jobs: Vec::new(), walked_to: rows[0].get(0), has_left_some: rows[0].get(1) };
        for row in rows {
            let Some(id) = row.get(2) else { continue };
            let kind = row.get::<_, i32>(3) as usize - 1;
            let claim = Claim {
                id,
                name: names[kind].clone(),
                holder: self.replica.clone(),
                mark: Some(mark),
                attempt: row.get::<_, i16>(4).unsigned_abs(),
                max_attempts: row.get::<_, i16>(5).unsigned_abs(),
                is_serial: row.get(6),
            };
            haul.jobs.push(Claimed { claim, kind, payload: row.get(7) });
        }
        Ok(haul)
    }
}

impl Haul {
    /// Whether a claim that had this `room` may have left jobs for the next one.
    pub(crate) fn may_have_left_more(&self, room: &Room) -> bool {
        let mut counts = vec![0; room.by_kind.len()];
        for job in &self.jobs {
            counts[job.kind] += 1;
        }
        let has_filled_a_kind =
            counts.iter().zip(&room.by_kind).any(|(count, room)| *count > 0 && count == room);
        self.has_left_some
            || self.walked_to.is_some()
            || self.jobs.len() == room.total
            || has_filled_a_kind
    }
}

fn as_text(names: &[Arc<str>]) -> Vec<&str> {
    names.iter().map(|name| &**name).collect()
}

/// How the log names a job.
impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job {} '{}'", self.id, self.name.escape_debug())
    }
}
