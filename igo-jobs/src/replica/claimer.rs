//! Claims jobs for the board, whenever it has room and a job may be due.

use std::{sync::Arc, time::Duration};

use igo_core::Result;
use tokio::time::{Instant, sleep, sleep_until};

use super::{health::Duty, shared::Replica, walk::Walk};
use crate::store::{CHANNEL, Room};

/// How often to poll for jobs that become due without a notification: retries and scheduled jobs.
const POLL_PERIOD: Duration = Duration::from_secs(1);
const LONGEST_AUDIT_PERIOD: Duration = Duration::from_secs(30);
/// How long the drain waits for an audit. During a database outage, the audit is all that would
/// hold up the drain of an idle replica.
const AUDIT_DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

struct Claimer {
    replica: Arc<Replica>,
    job_may_be_due: bool,
    walk: Walk,
    /// When the board was last reconciled with the locks in the database. A failed claim resets it,
    /// since that claim may have locked jobs.
    audited_at: Option<Instant>,
}

/// Returns once the drain has begun, and every job that this replica has locked is on the board.
pub(super) async fn run(replica: Arc<Replica>) {
    let stop = replica.runner.stop.clone();
    let mut claimer = Claimer {
        replica,
        job_may_be_due: true,
        walk: Walk::default(),
        audited_at: Some(Instant::now()),
    };
    let mut next_poll = Instant::now() + POLL_PERIOD;
    while !stop.is_requested() {
        if claimer.is_audit_due() {
            claimer.audit_unless_stopped().await;
        }
        if let Some(room) = claimer.room_to_claim() {
            claimer.claim(room).await;
            next_poll = Instant::now() + POLL_PERIOD;
            continue;
        }
        let Replica { board, hint, .. } = &*claimer.replica;
        tokio::select! {
            biased;
            () = stop.requested() => {}
            () = board.room_may_have_grown() => {}
            () = hint.notified() => claimer.job_may_be_due = true,
            () = sleep_until(next_poll) => {
                claimer.job_may_be_due = true;
                next_poll = Instant::now() + POLL_PERIOD;
            }
        }
    }
    claimer.replica.board.return_waiting();
    if claimer.audited_at.is_none() {
        claimer.audit_unless_stopped().await;
    }
}

impl Claimer {
    fn room_to_claim(&self) -> Option<Room> {
        let may_claim = self.job_may_be_due
            && self.audited_at.is_some()
            && !self.replica.runner.stop.is_requested();
        if !may_claim {
            return None;
        }
        let room = self.replica.board.take_room();
        if room.is_none() {
            // A claim that has failed will not be tried again while every slot is busy.
            self.replica.health.discharge(Duty::Claim);
        }
        room
    }

    async fn claim(&mut self, room: Room) {
        let Replica { store, runner, board, health, .. } = &*self.replica;
        let began = Instant::now();
        let claiming = store.claim(&runner.names, &room, self.walk.position());
        let Some(haul) = health.track(Duty::Claim, claiming).await else {
            self.job_may_be_due = false;
            self.audited_at = None;
            return;
        };
        self.job_may_be_due = haul.may_have_left_more(&room);
        let fruitless = if haul.jobs.is_empty() { began.elapsed() } else { Duration::ZERO };
        self.walk.advance(haul.walked_to, fruitless);
        self.replica.claims_since_vacuum.send_modify(|count| *count += haul.jobs.len());
        board.offer(haul.jobs);
        if haul.has_left_some {
            // After a failure, the other replicas' polling finds those jobs.
            let _ = store.announce(1).await;
        }
    }

    fn is_audit_due(&self) -> bool {
        let period = self.replica.recover_after.min(LONGEST_AUDIT_PERIOD);
        // Waiting jobs must be returned on time, and an audit can be slow.
        self.audited_at.is_none_or(|at| at.elapsed() >= period) && !self.replica.board.has_waiting()
    }

    async fn audit_unless_stopped(&mut self) {
        let out_of_time = async {
            self.replica.runner.stop.requested().await;
            sleep(AUDIT_DRAIN_TIMEOUT).await;
        };
        tokio::select! {
            audited = self.replica.health.track(Duty::Audit, self.audit()) => {
                self.audited_at = audited.map(|()| Instant::now());
            }
            // There is no use in trying again before the exit.
            () = out_of_time => self.audited_at = Some(Instant::now()),
        }
    }

    /// Returns to the queue every job that is locked in this replica's name without being on the
    /// board. Such a job is left when the reply to a claim is lost, or when a failover undoes a
    /// completion.
    async fn audit(&self) -> Result {
        let Replica { store, board, recover_after, .. } = &*self.replica;
        let held = board.held();
        board.adopt_orphans(store.own_claims().await?, &held);
        store.free_idle_queues(*recover_after).await
    }
}

/// Turns the database's notifications into hints, until the drain.
pub(super) async fn listen(replica: Arc<Replica>) {
    let Replica { store, runner, hint, .. } = &*replica;
    while let Some(subscribed) = runner.stop.or(store.db.listen(CHANNEL)).await {
        if let Ok(mut notifications) = subscribed {
            // A job may have come while nobody was listening.
            hint.notify_one();
            while notifications.recv().await.is_some() {
                hint.notify_one();
            }
        }
        sleep(POLL_PERIOD).await;
    }
}
