//! The loop that claims jobs for the board, and stores their outcomes.
//!
//! igo does not use Graphile Worker's own runner. That runner logs payloads, loses a batch of
//! completions during a database outage, and does not notify other replicas of the jobs that it
//! hands back.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures_util::FutureExt;
use graphile_worker::sql::task_identifiers::TaskDetails;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use crate::{
    board::{Board, Turn},
    runner::Runner,
    store::{CHANNEL, Claim, Outcome, Store},
};

/// How often to poll for jobs that become due without a notification: retries and scheduled jobs.
const POLL: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(100);
/// How long the drain waits for an audit. During a database outage, the audit is all that would
/// hold up the drain of an idle replica.
const AUDIT_DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Dispatcher {
    store: Arc<Store>,
    board: Arc<Board>,
    runner: Arc<Runner>,
    /// How often the board is audited, that is, reconciled with the locks in the database. A failed
    /// claim or audit brings the next audit forward.
    audit_period: Duration,
    /// Notified when a job may be due.
    hint: Notify,
}

/// The result of the last audit. It is discarded when a claim fails, which forces a new audit.
struct Audit {
    kinds: TaskDetails,
    at: Instant,
}

impl Dispatcher {
    pub(crate) fn new(
        store: Arc<Store>,
        board: Arc<Board>,
        runner: Arc<Runner>,
        audit_period: Duration,
    ) -> Self {
        Self { store, board, runner, audit_period, hint: Notify::new() }
    }

    /// Resolves once the drain has begun, and the replica holds no job.
    pub(crate) async fn run(self) {
        tokio::select! {
            () = self.dispatch() => {}
            never = self.listen() => match never {},
            never = self.poll() => match never {},
        }
    }

    async fn dispatch(&self) {
        let (stop, mut audit, mut may_be_due) = (&self.runner.stop, None::<Audit>, true);
        loop {
            if audit.as_ref().is_none_or(|audit| audit.at.elapsed() >= self.audit_period) {
                audit = self.audit().await;
            }
            let is_stopping = stop.is_requested();
            let Turn { mut outcomes, room } = self.board.take_turn(is_stopping);
            let busy = self.store.busy_among(&outcomes).await.unwrap_or_default();
            let deferred = outcomes.extract_if(.., |(job, _)| busy.contains(job.id())).collect();
            let frees_a_queue = outcomes.iter().any(|(job, _)| job.job_queue_id().is_some());
            // Finished jobs are deleted, which is safe to retry concurrently with a claim. Other
            // outcomes are stored first: they release the job, so a retry could affect a new claim
            // of the same job.
            let (done, others): (Vec<_>, Vec<_>) =
                outcomes.into_iter().partition(|(_, outcome)| matches!(outcome, Outcome::Done));
            self.record(&others).await;
            let claiming = async {
                let wants_jobs = may_be_due && room > 0 && !stop.is_requested();
                if let Some(Audit { kinds, .. }) = audit.as_ref().filter(|_| wants_jobs) {
                    may_be_due = false;
                    if self.claim(kinds, room).await.is_none() {
                        audit = None;
                    }
                }
            };
            tokio::join!(self.record(&done), claiming);
            self.board.recorded(deferred);

            if is_stopping && self.board.held() == 0 {
                return;
            } else if frees_a_queue {
                self.hint.notify_one();
            }
            tokio::select! {
                biased;
                () = self.hint.notified() => may_be_due = true,
                () = self.board.changed() => {}
                () = stop.requested(), if !is_stopping => {}
            }
        }
    }

    async fn audit(&self) -> Option<Audit> {
        let audit = async {
            self.store.give_back_all_but(&self.board.held_ids()).await?;
            Ok(Audit { kinds: self.store.look_up(self.runner.names()).await?, at: Instant::now() })
        };
        tokio::select! {
            outcome = audit => self.store.log_outage(outcome),
            () = self.runner.stop.requested().then(|()| sleep(AUDIT_DRAIN_TIMEOUT)) => None,
        }
    }

    async fn claim(&self, kinds: &TaskDetails, room: usize) -> Option<()> {
        let claims = self.store.log_outage(self.store.claim(kinds, room).await)?;
        // Claim again even if fewer jobs came than were asked for. More may be due, since a serial
        // queue yields only one job per claim.
        if !claims.is_empty() {
            self.board.offer(claims);
            self.hint.notify_one();
        }
        Some(())
    }

    /// Stores the outcomes, and retries until that succeeds, since a job whose outcome is lost
    /// would run again.
    async fn record(&self, outcomes: &[(Claim, Outcome)]) {
        while !outcomes.is_empty()
            && self.store.log_outage(self.store.record(outcomes).await).is_none()
        {
            // Graphile Worker logs every failed attempt. To keep the log quiet, wait until a
            // heartbeat succeeds before trying again.
            while sleep(RETRY).then(|()| self.store.send_heartbeat()).await.is_err() {}
        }
    }

    async fn listen(&self) -> Infallible {
        loop {
            if let Some(Ok(mut news)) = self.runner.stop.or(self.store.db.listen(CHANNEL)).await {
                self.hint.notify_one();
                while news.recv().await.is_some() {
                    self.hint.notify_one();
                }
            }
            sleep(POLL).await;
        }
    }

    async fn poll(&self) -> Infallible {
        loop {
            sleep(POLL).await;
            self.hint.notify_one();
        }
    }
}
