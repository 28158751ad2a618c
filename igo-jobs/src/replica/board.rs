//! The board tracks the jobs that this replica has claimed. The dispatcher adds them, a slot (a
//! task that runs one job at a time) runs them, and the dispatcher stores their outcomes.
//!
//! ```text
//!   claimed -> waiting -> running -> ended -> storing -> stored
//! ```
//!
//! A job that is not begun in time, or is interrupted, goes straight to `ended`.

use std::{collections::VecDeque, mem, time::Duration};

use igo_core::InFlight;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, Semaphore},
    time::{Instant, timeout_at},
};

use crate::store::{Claim, Ended, Outcome, title};

/// A claimed job that no slot has taken within this time is returned to the queue, so that another
/// replica can run it.
const MAX_WAIT_FOR_SLOT: Duration = Duration::from_millis(100);
/// In addition to one job for each free slot, a replica claims as many as it expects to start
/// within this time.
const LOOK_AHEAD: Duration = Duration::from_millis(20);
const MAX_CLAIM_AHEAD: usize = 256;

pub(super) struct Board {
    state: Mutex<State>,
    /// At least one permit for each job that is waiting.
    offered: Semaphore,
    /// Wakes the dispatcher when no job is waiting, and a slot has begun or ended one.
    changed: Notify,
}

struct State {
    waiting: VecDeque<Claim>,
    waiting_until: Instant,
    /// What each slot runs.
    slots: Vec<Option<Running>>,
    ended: Vec<Ended>,
    /// How many outcomes the dispatcher has taken, and not yet stored.
    storing: usize,
    pace: Pace,
}

#[derive(Clone)]
struct Running {
    job: Claim,
    began: Instant,
}

/// The jobs that have finished running since the last turn.
#[derive(Default)]
struct Pace {
    finished: usize,
    total_run_time: Duration,
}

/// What the dispatcher has to do next.
#[derive(Default)]
pub(super) struct Turn {
    /// The jobs whose outcomes it has to store.
    pub(super) ended: Vec<Ended>,
    /// How many jobs it may claim.
    pub(super) room: usize,
}

impl Board {
    pub(super) fn new(slots: usize) -> Self {
        let state = State {
            waiting: VecDeque::new(),
            waiting_until: Instant::now(),
            slots: vec![None; slots],
            ended: Vec::new(),
            storing: 0,
            pace: Pace::default(),
        };
        Self { state: Mutex::new(state), offered: Semaphore::new(0), changed: Notify::new() }
    }

    /// Makes newly claimed jobs available to the slots.
    pub(super) fn offer(&self, claims: Vec<Claim>) {
        let count = claims.len();
        let mut state = self.state.lock();
        state.waiting.extend(claims);
        state.waiting_until = Instant::now() + MAX_WAIT_FOR_SLOT;
        drop(state);
        self.offered.add_permits(count);
    }

    /// Waits for a job for `slot` to run. Returns `None` if `is_stopping` is true when a job is
    /// offered.
    pub(super) async fn begin(&self, slot: usize, is_stopping: impl Fn() -> bool) -> Option<Claim> {
        loop {
            let permit = self.offered.acquire().await.expect("the semaphore is never closed");
            permit.forget();
            if is_stopping() {
                return None;
            }
            let mut state = self.state.lock();
            if let Some(job) = state.waiting.pop_front() {
                state.slots[slot] = Some(Running { job: job.clone(), began: Instant::now() });
                self.tell_dispatcher(&state);
                return Some(job);
            }
        }
    }

    /// Frees `slot`, and keeps `outcome` for the dispatcher. It does nothing if the slot's job has
    /// been interrupted.
    pub(super) fn end(&self, slot: usize, outcome: Outcome) {
        let mut state = self.state.lock();
        let Some(Running { job, began }) = state.slots[slot].take() else {
            return;
        };
        state.ended.push(Ended { job, outcome });
        state.pace.finished += 1;
        state.pace.total_run_time += began.elapsed();
        self.tell_dispatcher(&state);
    }

    /// Removes the running jobs from their slots and marks them to be returned to the queue.
    /// Returns their descriptions, for the shutdown log.
    pub(super) fn interrupt(&self) -> Vec<InFlight> {
        let state = &mut *self.state.lock();
        let interrupted = state.in_flight();
        for slot in &mut state.slots {
            if let Some(running) = slot.take() {
                state.ended.push(Ended::returned(running.job));
            }
        }
        self.changed.notify_one();
        interrupted
    }

    /// Returns the dispatcher's next work. The turn is empty while claimed jobs are still waiting
    /// for a slot, so that outcomes are stored in larger batches. Once the wait has expired or the
    /// drain has begun, those jobs are returned to the queue.
    pub(super) fn take_turn(&self, is_stopping: bool) -> Turn {
        let state = &mut *self.state.lock();
        let is_behind = !state.waiting.is_empty();
        if is_behind && !is_stopping && Instant::now() < state.waiting_until {
            return Turn::default();
        }
        state.ended.extend(state.waiting.drain(..).map(Ended::returned));
        let ended = mem::take(&mut state.ended);
        state.storing = ended.len();

        let pace = mem::take(&mut state.pace);
        let room = if is_behind || is_stopping {
            0
        } else {
            state.free_slots() + pace.jobs_to_claim_ahead(state.slots.len())
        };
        Turn { ended, room }
    }

    /// Notes that the last turn's outcomes have been stored. The `deferred` ones have not, and are
    /// kept for a later turn.
    pub(super) fn finish_turn(&self, deferred: Vec<Ended>) {
        let mut state = self.state.lock();
        state.storing = 0;
        state.ended.extend(deferred);
    }

    /// Resolves when the next turn may have something to do.
    pub(super) async fn changed(&self) {
        let latest_turn = self.state.lock().latest_next_turn();
        match latest_turn {
            Some(deadline) => {
                // The next turn is due either way.
                let _ = timeout_at(deadline, self.changed.notified()).await;
            }
            None => self.changed.notified().await,
        }
    }

    /// Returns the ids of the jobs that this replica has locked. The list is complete only between
    /// turns, since it omits outcomes that are being stored.
    pub(super) fn held_ids(&self) -> Vec<i64> {
        self.state.lock().held().map(|job| *job.id()).collect()
    }

    /// Returns how many jobs the database still has locked for this replica, including those whose
    /// outcomes are being stored.
    pub(super) fn held_count(&self) -> usize {
        let state = self.state.lock();
        state.held().count() + state.storing
    }

    pub(super) fn in_flight(&self) -> Vec<InFlight> {
        self.state.lock().in_flight()
    }

    fn tell_dispatcher(&self, state: &State) {
        if state.waiting.is_empty() {
            self.changed.notify_one();
        }
    }
}

impl State {
    fn running(&self) -> impl Iterator<Item = &Running> {
        self.slots.iter().flatten()
    }

    fn free_slots(&self) -> usize {
        self.slots.len() - self.running().count()
    }

    fn held(&self) -> impl Iterator<Item = &Claim> {
        let running = self.running().map(|running| &running.job);
        let ended = self.ended.iter().map(|ended| &ended.job);
        self.waiting.iter().chain(running).chain(ended)
    }

    fn in_flight(&self) -> Vec<InFlight> {
        self.running()
            .map(|running| InFlight::new(title(&running.job), running.began.elapsed()))
            .collect()
    }

    /// Returns the time at which the dispatcher needs a turn even if nothing changes: to return
    /// the jobs that no slot has taken, or to store the outcomes that it has deferred.
    fn latest_next_turn(&self) -> Option<Instant> {
        if !self.waiting.is_empty() {
            Some(self.waiting_until)
        } else if !self.ended.is_empty() {
            Some(Instant::now() + MAX_WAIT_FOR_SLOT)
        } else {
            None
        }
    }
}

impl Pace {
    /// Returns how many jobs to claim beyond the free slots. Short jobs need this for throughput.
    /// Claiming slow jobs ahead would only keep them from other replicas.
    fn jobs_to_claim_ahead(&self, slots: usize) -> usize {
        // Each slot starts one job in every `total_run_time / finished`.
        let slot_time = slots as u128 * LOOK_AHEAD.as_nanos();
        let expected = slot_time * self.finished as u128 / self.total_run_time.as_nanos().max(1);
        // A few quick jobs prove little, so the number at most doubles from turn to turn.
        let limit = MAX_CLAIM_AHEAD.min(2 * self.finished);
        expected.min(limit as u128) as usize
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// Returns a board on which jobs with the ids from 1 to `jobs` are waiting.
    fn board_with(slots: usize, jobs: i64) -> Board {
        let claim = |id| Claim::new(graphile_worker::Job::builder().id(id).build());
        let board = Board::new(slots);
        board.offer((1..=jobs).map(claim).collect());
        board
    }

    fn returned_ids(turn: &Turn) -> Vec<i64> {
        turn.ended
            .iter()
            .filter(|ended| matches!(ended.outcome, Outcome::Returned { .. }))
            .map(|ended| *ended.job.id())
            .collect()
    }

    #[test]
    fn only_quick_jobs_are_claimed_ahead() {
        let ahead_after = |finished: u32, millis_each| {
            let total_run_time = finished * Duration::from_millis(millis_each);
            Pace { finished: finished as usize, total_run_time }.jobs_to_claim_ahead(10)
        };
        assert_eq!(ahead_after(0, 0), 0);
        assert_eq!(ahead_after(1, 0), 2);
        assert_eq!(ahead_after(500, 0), 256);
        assert_eq!(ahead_after(50, 10), 20);
        assert_eq!(ahead_after(10, 1000), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn jobs_that_wait_behind_a_long_one_go_back() {
        let board = board_with(1, 3);
        board.begin(0, || false).await.unwrap();
        assert!(board.take_turn(false).ended.is_empty());

        board.changed().await;
        let turn = board.take_turn(false);
        assert_eq!(returned_ids(&turn), [2, 3]);
        assert_eq!(turn.room, 0);
        assert_eq!(board.held_count(), 3);

        board.finish_turn(Vec::new());
        assert_eq!(board.held_ids(), [1]);
        assert_eq!(board.held_count(), 1);

        board.end(0, Outcome::Done);
        assert!(board.begin(0, || false).now_or_never().is_none());
    }

    #[tokio::test]
    async fn a_drain_begins_no_job() {
        let board = board_with(2, 2);
        board.begin(0, || false).await.unwrap();
        assert!(board.begin(1, || true).await.is_none());
        assert_eq!(returned_ids(&board.take_turn(true)), [2]);
    }

    #[tokio::test]
    async fn an_interrupted_job_has_no_other_outcome() {
        let board = board_with(2, 1);
        board.begin(0, || false).await.unwrap();
        assert_eq!(board.interrupt().len(), 1);
        board.end(0, Outcome::Done);

        let turn = board.take_turn(true);
        assert_eq!(returned_ids(&turn), [1]);
        assert_eq!(turn.ended.len(), 1);
        assert_eq!(turn.room, 0);
    }
}
