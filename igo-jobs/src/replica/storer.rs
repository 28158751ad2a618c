//! Stores the outcomes of jobs. A job whose outcome is lost would run again, so it never gives up.
//!
//! No single row can stop it. A batch that fails is halved, until each outcome is stored or alone.
//! If the database refuses that one for good, it is set aside: its job is kept as failed, with the
//! reason. After any other error it is deferred, and tried again apart from new outcomes.

use std::{convert::Infallible, mem, sync::Arc, time::Duration};

use igo_core::{Error, Result};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};
use tokio_postgres::error::SqlState;

use super::{health::Duty, shared::Replica};
use crate::{
    report,
    store::{Ended, Fate, Outcome},
};

/// The pauses between the tries at deferred outcomes double from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);
const WARNING_PERIOD: Duration = Duration::from_secs(30);

/// Whose fault an error is.
enum Blame {
    /// Anything that may pass, such as an outage, a time limit or a missing right.
    Database,
    /// A lock on one of the rows, or on a row that refers to it.
    Lock,
    /// One of the rows, through a foreign key or a trigger of the app's.
    Row,
}

struct Storer {
    replica: Arc<Replica>,
    deferred: Mutex<Vec<Ended>>,
    has_deferred: Notify,
}

/// Runs until the future is dropped.
pub(super) async fn run(replica: Arc<Replica>) {
    let storer = Storer { replica, deferred: Mutex::default(), has_deferred: Notify::new() };
    // Deferred outcomes have their own loop, so that their waits delay no other outcome.
    tokio::select! {
        never = storer.store_new() => match never {},
        never = storer.store_deferred() => match never {},
    }
}

impl Storer {
    async fn store_new(&self) -> Infallible {
        loop {
            let ended = self.replica.board.take_ended().await;
            let storing = async {
                // An error counts only if it comes again, when the outcome is deferred.
                let _ = self.store(ended).await;
                Ok(())
            };
            self.replica.health.track(Duty::Store, storing).await;
        }
    }

    async fn store_deferred(&self) -> Infallible {
        loop {
            self.has_deferred.notified().await;
            let mut pause = FIRST_PAUSE;
            let mut next_warning = Instant::now() + WARNING_PERIOD;
            while !self.deferred.lock().is_empty() {
                sleep(pause).await;
                let deferred = mem::take(&mut *self.deferred.lock());
                if Instant::now() >= next_warning {
                    warn_of(&deferred);
                    next_warning += WARNING_PERIOD;
                }
                let stored = self.store(deferred).await;
                self.replica.health.track(Duty::StoreDeferred, async { stored }).await;
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        }
    }

    /// Stores or defers each outcome. It fails if it has deferred one for the database's fault.
    async fn store(&self, ended: Vec<Ended>) -> Result {
        let (done, released) =
            ended.into_iter().partition(|ended| matches!(ended.outcome, Outcome::Done));
        let mut batches: Vec<Vec<Ended>> = vec![done, released];
        let mut result = Ok(());
        while let Some(mut batch) = batches.pop() {
            if batch.is_empty() {
                continue;
            }
            match self.replica.store.record(&batch).await {
                Ok(fates) => self.settle(batch, fates).await,
                Err(_) if batch.len() > 1 => {
                    let second_half = batch.split_off(batch.len() / 2);
                    batches.extend([second_half, batch]);
                }
                Err(error) => match (blame(&error), &batch[0].outcome) {
                    (Blame::Database, _) => {
                        self.defer(batch);
                        result = Err(error);
                    }
                    (Blame::Lock, _) | (Blame::Row, Outcome::SetAside { .. }) => self.defer(batch),
                    (Blame::Row, _) => batches.push(vec![set_aside(batch.remove(0), &error)]),
                },
            }
        }
        result
    }

    async fn settle(&self, batch: Vec<Ended>, fates: Vec<Fate>) {
        let Replica { store, board, hint, runner, .. } = &*self.replica;
        let mut stored = Vec::with_capacity(batch.len());
        for (ended, fate) in batch.into_iter().zip(fates) {
            if fate == Fate::Busy {
                self.defer(vec![ended]);
            } else {
                report::fate(&ended, fate);
                stored.push(ended);
            }
        }

        // The next job of a serial queue is for this replica, unless it is leaving.
        let is_leaving = runner.stop.is_requested();
        let is_for_others =
            |ended: &&Ended| ended.outcome.leaves_job_due() || is_leaving && ended.claim.is_serial;
        let due = stored.iter().filter(is_for_others).count();
        if due > 0 {
            // After a failure, the other replicas' polling finds those jobs.
            let _ = store.announce(due).await;
        }
        if due > 0 || stored.iter().any(|ended| ended.claim.is_serial) {
            hint.notify_one();
        }
        board.forget(&stored);
    }

    fn defer(&self, ended: Vec<Ended>) {
        self.deferred.lock().extend(ended);
        self.has_deferred.notify_one();
    }
}

fn warn_of(deferred: &[Ended]) {
    tracing::warn!(
        target: "igo",
        "the outcomes of {} job(s) are not stored yet, such as that of {}. A transaction has locked \
         its row, or the database refuses to change it",
        deferred.len(),
        deferred[0].claim,
    );
}

fn set_aside(Ended { claim, outcome }: Ended, refusal: &Error) -> Ended {
    let what_happened = match outcome {
        Outcome::Done => "it is done",
        _ => "its attempt has ended",
    };
    let error = format!("{what_happened}, but the database refused to store that: {refusal}");
    tracing::error!(target: "igo", "{claim} is set aside as failed: {error}");
    Ended { claim, outcome: Outcome::SetAside { error } }
}

fn blame(error: &Error) -> Blame {
    // By PostgreSQL's classes: bad data, a constraint, and an exception that a trigger has raised.
    const OF_A_ROW: [&str; 3] = ["22", "23", "P0"];
    let Some(code) = error.downcast_ref().and_then(igo_db::Error::code) else {
        return Blame::Database;
    };
    if *code == SqlState::LOCK_NOT_AVAILABLE || code.code().starts_with("40") {
        Blame::Lock
    } else if OF_A_ROW.iter().any(|class| code.code().starts_with(class)) {
        Blame::Row
    } else {
        Blame::Database
    }
}
