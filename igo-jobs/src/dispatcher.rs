//! The loop that claims jobs for the board, and stores their outcomes.
//!
//! Graphile Worker has a runner of its own. igo does without it, since that one logs payloads, drops
//! a batch of completions that meets an outage, and tells no other replica of what it hands back.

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

/// How often to look for jobs that nothing announces: retries, and those with a time to run.
const POLL: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(100);
/// How long into the drain a claim may take. Whatever a later one locks is left to recovery.
const LAST_CLAIM: Duration = Duration::from_secs(1);

pub(crate) struct Dispatcher {
    store: Arc<Store>,
    board: Arc<Board>,
    runner: Arc<Runner>,
    /// How often the board is checked against the database, if nothing goes wrong.
    audit_period: Duration,
    /// Says that a job may be due.
    hint: Notify,
}

/// What the last check of the board found. An error voids it.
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
        let stop = &self.runner.stop;
        let too_late = stop.requested().then(|()| sleep(LAST_CLAIM)).shared();
        let (mut audit, mut may_be_due) = (None::<Audit>, true);
        loop {
            if audit.as_ref().is_none_or(|audit| audit.at.elapsed() >= self.audit_period) {
                audit = unless(too_late.clone(), self.audit()).await;
            }
            let is_stopping = stop.is_requested();
            let Turn { outcomes, room } = self.board.take_turn(is_stopping);
            let frees_a_queue = outcomes.iter().any(|(job, _)| job.job_queue_id().is_some());
            // Repeating a deletion is harmless. Anything else could hit a new claim of the same job.
            let (done, others): (Vec<_>, Vec<_>) =
                outcomes.into_iter().partition(|(_, outcome)| matches!(outcome, Outcome::Done));
            self.record(&others).await;
            let claiming = async {
                let wants_jobs = may_be_due && room > 0 && !stop.is_requested();
                if let Some(Audit { kinds, .. }) = audit.as_ref().filter(|_| wants_jobs) {
                    may_be_due = false;
                    if unless(too_late.clone(), self.claim(kinds, room)).await.is_none() {
                        audit = None;
                    }
                }
            };
            tokio::join!(self.record(&done), claiming);
            self.board.recorded();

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
        self.store.noting_outage(audit.await)
    }

    async fn claim(&self, kinds: &TaskDetails, room: usize) -> Option<()> {
        let claims = self.store.noting_outage(self.store.claim(kinds, room).await)?;
        // Fewer than were asked for proves nothing, since a serial queue gives only one.
        if !claims.is_empty() {
            self.board.offer(claims);
            self.hint.notify_one();
        }
        Some(())
    }

    /// Tries until it succeeds, since a job whose outcome is lost would run again.
    async fn record(&self, outcomes: &[(Claim, Outcome)]) {
        while !outcomes.is_empty()
            && self.store.noting_outage(self.store.record(outcomes).await).is_none()
        {
            sleep(RETRY).await;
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

async fn unless<T>(over: impl Future, work: impl Future<Output = Option<T>>) -> Option<T> {
    tokio::select! {
        biased;
        _ = over => None,
        outcome = work => outcome,
    }
}
