//! The board tracks the jobs that this replica has claimed. The dispatcher adds them, a slot (a
//! task that runs one job at a time) runs them, and the dispatcher stores their outcomes.
//!
//! ```text
//!   claimed -> waiting -> running -> ended -> recording -> stored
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

use crate::store::{Claim, Outcome, title};

/// A claimed job that no slot has taken within this time is returned to the queue, so that another
/// replica can run it.
const MAX_WAIT_FOR_SLOT: Duration = Duration::from_millis(100);
/// In addition to one job for each free slot, a replica claims as many as it expects to start
/// within this time.
const LOOK_AHEAD: Duration = Duration::from_millis(20);
const MAX_CLAIM_AHEAD: usize = 256;

pub(crate) struct Board {
    state: Mutex<State>,
    /// At least one permit for each job that is waiting.
    offered: Semaphore,
    /// Wakes the dispatcher when no job is waiting, and a slot has begun or ended one.
    changed: Notify,
}

struct State {
    waiting: VecDeque<Claim>,
    waiting_until: Instant,
    /// What each slot runs, and since when.
    running: Vec<Option<(Claim, Instant)>>,
    ended: Vec<(Claim, Outcome)>,
    /// How many jobs have finished running since the last turn, and their total run time.
    pace: (usize, Duration),
    recording: usize,
}

/// What the dispatcher has to do next.
#[derive(Default)]
pub(crate) struct Turn {
    pub(crate) outcomes: Vec<(Claim, Outcome)>,
    /// How many jobs it may claim.
    pub(crate) room: usize,
}

impl Board {
    pub(crate) fn new(slots: usize) -> Self {
        let state = State {
            waiting: VecDeque::new(),
            waiting_until: Instant::now(),
            running: vec![None; slots],
            ended: Vec::new(),
            pace: (0, Duration::ZERO),
            recording: 0,
        };
        Self { state: Mutex::new(state), offered: Semaphore::new(0), changed: Notify::new() }
    }

    pub(crate) fn offer(&self, claims: Vec<Claim>) {
        let (count, mut state) = (claims.len(), self.state.lock());
        state.waiting.extend(claims);
        state.waiting_until = Instant::now() + MAX_WAIT_FOR_SLOT;
        drop(state);
        self.offered.add_permits(count);
    }

    /// Waits for a job for `slot` to run. Returns `None` if `is_stopping` is true when a job is
    /// offered.
    pub(crate) async fn begin(&self, slot: usize, is_stopping: impl Fn() -> bool) -> Option<Claim> {
        loop {
            self.offered.acquire().await.ok()?.forget();
            if is_stopping() {
                return None;
            }
            let mut state = self.state.lock();
            if let Some(job) = state.waiting.pop_front() {
                state.running[slot] = Some((job.clone(), Instant::now()));
                self.tell_dispatcher(&state);
                return Some(job);
            }
        }
    }

    pub(crate) fn end(&self, slot: usize, outcome: Outcome) {
        let mut state = self.state.lock();
        if let Some((job, began)) = state.running[slot].take() {
            state.ended.push((job, outcome));
            state.pace = (state.pace.0 + 1, state.pace.1 + began.elapsed());
            self.tell_dispatcher(&state);
        }
    }

    /// Removes the running jobs from their slots and marks them to be returned to the queue.
    /// Returns their descriptions, for the shutdown log.
    pub(crate) fn interrupt(&self) -> Vec<InFlight> {
        let state = &mut *self.state.lock();
        let named = state.in_flight();
        let running = state.running.iter_mut().filter_map(Option::take);
        state.ended.extend(running.map(|(job, _)| (job, Outcome::Returned { payload: None })));
        self.changed.notify_one();
        named
    }

    /// Returns the dispatcher's next work. The turn is empty while claimed jobs are still waiting
    /// for a slot, so that outcomes are stored in larger batches. Once the wait has expired or the
    /// drain has begun, those jobs are returned to the queue.
    pub(crate) fn take_turn(&self, is_stopping: bool) -> Turn {
        let state = &mut *self.state.lock();
        let is_behind = !state.waiting.is_empty();
        if is_behind && !is_stopping && Instant::now() < state.waiting_until {
            return Turn::default();
        }
        let unbegun = state.waiting.drain(..).map(|job| (job, Outcome::Returned { payload: None }));
        state.ended.extend(unbegun);
        state.recording = state.ended.len();

        let (count, took) = mem::take(&mut state.pace);
        let free = state.running.iter().filter(|slot| slot.is_none()).count();
        let ahead = claim_ahead(state.running.len(), count, took);
        let room = if is_behind || is_stopping { 0 } else { free + ahead };
        Turn { outcomes: mem::take(&mut state.ended), room }
    }

    /// Notes that the last turn's outcomes have been stored. The `deferred` ones have not, and are
    /// kept for a later turn.
    pub(crate) fn recorded(&self, deferred: Vec<(Claim, Outcome)>) {
        let mut state = self.state.lock();
        state.recording = 0;
        state.ended.extend(deferred);
    }

    /// Resolves when the next turn may have something to do.
    pub(crate) async fn changed(&self) {
        let limit = match &*self.state.lock() {
            state if !state.waiting.is_empty() => Some(state.waiting_until),
            state if !state.ended.is_empty() => Some(Instant::now() + MAX_WAIT_FOR_SLOT),
            _ => None,
        };
        match limit {
            Some(limit) => drop(timeout_at(limit, self.changed.notified()).await),
            None => self.changed.notified().await,
        }
    }

    /// Returns the ids of the jobs that this replica has locked. The list is complete only between
    /// turns, since it omits outcomes that are being stored.
    pub(crate) fn held_ids(&self) -> Vec<i64> {
        self.state.lock().held().map(|job| *job.id()).collect()
    }

    /// Returns how many jobs the database still has locked for this replica, including those whose
    /// outcomes are being stored.
    pub(crate) fn held(&self) -> usize {
        let state = self.state.lock();
        state.held().count() + state.recording
    }

    pub(crate) fn in_flight(&self) -> Vec<InFlight> {
        self.state.lock().in_flight()
    }

    fn tell_dispatcher(&self, state: &State) {
        if state.waiting.is_empty() {
            self.changed.notify_one();
        }
    }
}

impl State {
    fn held(&self) -> impl Iterator<Item = &Claim> {
        let running = self.running.iter().flatten().map(|(job, _)| job);
        self.waiting.iter().chain(running).chain(self.ended.iter().map(|(job, _)| job))
    }

    fn in_flight(&self) -> Vec<InFlight> {
        let running = self.running.iter().flatten();
        running.map(|(job, began)| InFlight::new(title(job), began.elapsed())).collect()
    }
}

/// Returns how many jobs to claim beyond the free slots, given that the last `count` jobs ran for
/// `took` in total. Short jobs need this for throughput. Claiming slow jobs ahead would only keep
/// them from other replicas.
fn claim_ahead(slots: usize, count: usize, took: Duration) -> usize {
    let expected = (slots * count) as u128 * LOOK_AHEAD.as_nanos() / took.as_nanos().max(1);
    expected.min(MAX_CLAIM_AHEAD.min(2 * count) as u128) as usize
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn board_with(slots: usize, jobs: i64) -> Board {
        let board = Board::new(slots);
        board.offer(
            (1..=jobs).map(|id| graphile_worker::Job::builder().id(id).build().into()).collect(),
        );
        board
    }

    fn returned(turn: &Turn) -> Vec<i64> {
        let is_returned = |(_, outcome): &&(_, _)| matches!(outcome, Outcome::Returned { .. });
        turn.outcomes.iter().filter(is_returned).map(|(job, _)| *job.id()).collect()
    }

    #[test]
    fn only_quick_jobs_are_claimed_ahead() {
        let each = |count: u32, millis| {
            claim_ahead(10, count as usize, count * Duration::from_millis(millis))
        };
        assert_eq!(
            [each(0, 0), each(1, 0), each(500, 0), each(50, 10), each(10, 1000)],
            [0, 2, 256, 20, 0]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn jobs_that_wait_behind_a_long_one_go_back() {
        let board = board_with(1, 3);
        board.begin(0, || false).await.unwrap();
        assert!(board.take_turn(false).outcomes.is_empty());
        board.changed().await;
        let turn = board.take_turn(false);
        assert_eq!((returned(&turn), turn.room, board.held()), (vec![2, 3], 0, 3));
        board.recorded(Vec::new());
        assert_eq!((board.held_ids(), board.held()), (vec![1], 1));
        board.end(0, Outcome::Done);
        assert!(board.begin(0, || false).now_or_never().is_none());
    }

    #[tokio::test]
    async fn a_drain_begins_no_job_and_an_interrupted_one_has_no_other_outcome() {
        let board = board_with(2, 2);
        board.begin(0, || false).await.unwrap();
        assert!(board.begin(1, || true).await.is_none());
        assert_eq!(returned(&board.take_turn(true)), [2]);
        assert_eq!(board.interrupt().len(), 1);
        board.end(0, Outcome::Done);
        let turn = board.take_turn(true);
        assert_eq!((returned(&turn), turn.outcomes.len(), turn.room), (vec![1], 1, 0));
    }
}
