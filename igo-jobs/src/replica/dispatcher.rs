//! The loop that claims jobs for the board, and stores their outcomes.
//!
//! igo does not use Graphile Worker's own runner. That runner logs payloads, loses a batch of
//! completions during a database outage, and does not notify other replicas of the jobs that it
//! hands back.

use std::{convert::Infallible, sync::Arc, time::Duration};

use graphile_worker::sql::task_identifiers::TaskDetails;
use igo_core::Result;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use super::board::{Board, Turn};
use crate::{
    runner::Runner,
    store::{CHANNEL, Ended, Outcome, Store},
};

/// How often to poll for jobs that become due without a notification: retries and scheduled jobs.
const POLL_PERIOD: Duration = Duration::from_secs(1);
/// The pause before each attempt to reach the database, after an outcome could not be stored.
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How long the drain waits for an audit. During a database outage, the audit is all that would
/// hold up the drain of an idle replica.
const AUDIT_DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Dispatcher {
    store: Arc<Store>,
    board: Arc<Board>,
    runner: Arc<Runner>,
    /// How often the board is audited, that is, reconciled with the locks in the database. A failed
    /// claim or audit brings the next audit forward.
    audit_period: Duration,
    /// Notified when a job may be due.
    hint: Notify,
}

/// What the dispatcher knows of the queue, from one turn to the next.
struct Knowledge {
    /// It is discarded when a claim fails, which forces a new audit.
    last_audit: Option<Audit>,
    /// Whether a hint has come since the last claim.
    job_may_be_due: bool,
}

struct Audit {
    kinds: TaskDetails,
    at: Instant,
}

impl Dispatcher {
    pub(super) fn new(
        store: Arc<Store>,
        board: Arc<Board>,
        runner: Arc<Runner>,
        audit_period: Duration,
    ) -> Self {
        Self { store, board, runner, audit_period, hint: Notify::new() }
    }

    /// Resolves once the drain has begun, and the replica holds no job.
    pub(super) async fn run(self) {
        tokio::select! {
            () = self.dispatch() => {}
            never = self.listen() => match never {},
            never = self.poll() => match never {},
        }
    }

    async fn dispatch(&self) {
        let stop = &self.runner.stop;
        let mut known = Knowledge { last_audit: None, job_may_be_due: true };
        loop {
            if self.is_audit_due(&known) {
                known.last_audit = self.audit_unless_stopped().await;
            }
            let is_stopping = stop.is_requested();
            self.store_and_claim(self.board.take_turn(is_stopping), &mut known).await;
            if is_stopping && self.board.held_count() == 0 {
                return;
            }
            tokio::select! {
                biased;
                () = self.hint.notified() => known.job_may_be_due = true,
                () = self.board.changed() => {}
                () = stop.requested(), if !is_stopping => {}
            }
        }
    }

    /// Does the work of one turn.
    async fn store_and_claim(&self, turn: Turn, known: &mut Knowledge) {
        let Turn { mut ended, room } = turn;
        let locked = self.store.ids_locked_by_enqueuers(&ended).await.unwrap_or_default();
        let deferred = ended.extract_if(.., |ended| locked.contains(ended.job.id())).collect();
        let frees_a_serial_queue = ended.iter().any(|ended| ended.job.job_queue_id().is_some());

        // Finished jobs are deleted, which is safe to retry concurrently with a claim. Other
        // outcomes are stored first: they release the job, so a retry could affect a new claim of
        // the same job.
        let (done, released): (Vec<_>, Vec<_>) =
            ended.into_iter().partition(|ended| matches!(ended.outcome, Outcome::Done));
        self.record(&released).await;
        tokio::join!(self.record(&done), self.claim(room, known));
        self.board.finish_turn(deferred);

        if frees_a_serial_queue {
            self.hint.notify_one();
        }
    }

    /// Claims up to `room` jobs for the board, if any may be due and the drain has not begun.
    async fn claim(&self, room: usize, known: &mut Knowledge) {
        if !known.job_may_be_due || room == 0 || self.runner.stop.is_requested() {
            return;
        }
        let Some(audit) = &known.last_audit else {
            return;
        };
        known.job_may_be_due = false;
        let claimed = self.store.claim(&audit.kinds, room).await;
        let Some(claims) = self.store.log_outage(claimed) else {
            known.last_audit = None;
            return;
        };
        if !claims.is_empty() {
            self.board.offer(claims);
            // Claim again even if fewer jobs came than were asked for. More may be due, since a
            // serial queue yields only one job per claim.
            self.hint.notify_one();
        }
    }

    /// Stores the outcomes, and retries until that succeeds, since a job whose outcome is lost
    /// would run again.
    async fn record(&self, ended: &[Ended]) {
        if ended.is_empty() {
            return;
        }
        loop {
            let recorded = self.store.record(ended).await;
            if self.store.log_outage(recorded).is_some() {
                return;
            }
            // Graphile Worker logs every failed attempt, so trying again at once would flood the
            // log.
            self.wait_for_database().await;
        }
    }

    async fn wait_for_database(&self) {
        loop {
            sleep(RETRY_PAUSE).await;
            if self.store.send_heartbeat().await.is_ok() {
                return;
            }
        }
    }

    fn is_audit_due(&self, known: &Knowledge) -> bool {
        known.last_audit.as_ref().is_none_or(|audit| audit.at.elapsed() >= self.audit_period)
    }

    /// Returns `None` if the audit fails, or would hold up the drain.
    async fn audit_unless_stopped(&self) -> Option<Audit> {
        let out_of_time = async {
            self.runner.stop.requested().await;
            sleep(AUDIT_DRAIN_TIMEOUT).await;
        };
        tokio::select! {
            audited = self.audit() => self.store.log_outage(audited),
            () = out_of_time => None,
        }
    }

    async fn audit(&self) -> Result<Audit> {
        self.store.release_orphans(&self.board.held_ids()).await?;
        let kinds = self.store.register_kinds(self.runner.names()).await?;
        Ok(Audit { kinds, at: Instant::now() })
    }

    /// Turns the database's notifications into hints, and subscribes again after a failure.
    async fn listen(&self) -> Infallible {
        loop {
            let subscribed = self.runner.stop.or(self.store.db.listen(CHANNEL)).await;
            if let Some(Ok(mut notifications)) = subscribed {
                // A job may have come while nobody was listening.
                self.hint.notify_one();
                while notifications.recv().await.is_some() {
                    self.hint.notify_one();
                }
            }
            sleep(POLL_PERIOD).await;
        }
    }

    async fn poll(&self) -> Infallible {
        loop {
            sleep(POLL_PERIOD).await;
            self.hint.notify_one();
        }
    }
}
