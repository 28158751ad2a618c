//! The board tracks the jobs that this replica has claimed. The claimer adds them, a slot (a task
//! that runs one job at a time) runs them, and the storer stores their outcomes.
//!
//! ```text
//!   claimed -> waiting -> running -> ended -> with the storer -> forgotten
//! ```
//!
//! A job that is not begun in time, or is interrupted, goes straight to `ended`.

use std::{
    collections::{HashSet, VecDeque},
    mem,
    sync::Arc,
    time::Duration,
};

use igo_core::{InFlight, Result, anyhow::ensure};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, Semaphore},
    time::{Instant, timeout_at},
};

use super::{health::PATIENCE, pace::Pace};
use crate::{
    attempt::{Attempt, EndOfHold},
    store::{Claim, Claimed, Ended, Outcome, Room},
};

/// A claimed job that no slot has taken within this time is returned to the queue, so that another
/// replica can run it.
const MAX_WAIT_FOR_SLOT: Duration = Duration::from_millis(100);
/// With this many outcomes that are not stored yet, the replica claims no more jobs.
const MAX_UNSTORED: usize = 2000;

pub(super) struct Board {
    state: Mutex<State>,
    /// At least one permit for each job that is waiting.
    offered: Semaphore,
    /// Wakes the claimer when there may be room.
    has_room: Notify,
    /// Wakes the storer.
    has_ended: Notify,
    /// Wakes the drain.
    is_empty: Notify,
    /// Tells the claimer that a job may be due.
    hint: Arc<Notify>,
}

struct State {
    waiting: VecDeque<Claimed>,
    waiting_until: Instant,
    /// What each slot runs.
    slots: Vec<Option<Running>>,
    ended: Vec<Ended>,
    /// The id and the mark of every job that has been claimed, and not yet forgotten.
    held: HashSet<(i64, Option<i64>)>,
    /// Since when there has been no room because of [`MAX_UNSTORED`].
    full_since: Option<Instant>,
    kinds: Vec<Kind>,
}

#[derive(Default)]
struct Kind {
    limit: Option<usize>,
    running: usize,
    pace: Pace,
}

struct Running {
    attempt: Arc<Attempt>,
    kind: usize,
    began: Instant,
}

/// A job for a slot to run.
pub(super) struct Begun {
    pub(super) attempt: Arc<Attempt>,
    pub(super) kind: usize,
    pub(super) payload: String,
}

impl Board {
    /// `limits` has an element for each kind of job.
    pub(super) fn new(slots: usize, limits: Vec<Option<usize>>, hint: Arc<Notify>) -> Self {
        let state = State {
            waiting: VecDeque::new(),
            waiting_until: Instant::now(),
            slots: (0..slots).map(|_| None).collect(),
            ended: Vec::new(),
            held: HashSet::new(),
            full_since: None,
            kinds: limits.into_iter().map(|limit| Kind { limit, ..Kind::default() }).collect(),
        };
        Self {
            state: Mutex::new(state),
            offered: Semaphore::new(0),
            has_room: Notify::new(),
            has_ended: Notify::new(),
            is_empty: Notify::new(),
            hint,
        }
    }

    /// Returns how many jobs may be claimed now, unless that is none. While claimed jobs are waiting
    /// for a slot it is none, so that claims come in large batches.
    pub(super) fn take_room(&self) -> Option<Room> {
        let mut state = self.state.lock();
        if !state.waiting.is_empty() {
            return None;
        }
        if state.unstored_count() >= MAX_UNSTORED {
            state.full_since.get_or_insert_with(Instant::now);
            return None;
        }
        state.full_since = None;
        let room = state.room();
        if room.total == 0 || room.by_kind.iter().all(|room| *room == 0) {
            return None;
        }
        state.forget_pace();
        Some(room)
    }

    /// Resolves when there may be room. It returns to the queue the jobs that have waited too long.
    pub(super) async fn room_may_have_grown(&self) {
        let Some(deadline) = self.state.lock().end_of_wait() else {
            return self.has_room.notified().await;
        };
        if timeout_at(deadline, self.has_room.notified()).await.is_err() {
            self.return_waiting();
        }
    }

    pub(super) fn has_waiting(&self) -> bool {
        !self.state.lock().waiting.is_empty()
    }

    /// Makes newly claimed jobs available to the slots.
    pub(super) fn offer(&self, jobs: Vec<Claimed>) {
        let count = jobs.len();
        let mut state = self.state.lock();
        state.held.extend(jobs.iter().map(|job| identity(&job.claim)));
        state.waiting.extend(jobs);
        state.waiting_until = Instant::now() + MAX_WAIT_FOR_SLOT;
        drop(state);
        self.offered.add_permits(count);
    }

    /// Gives up the jobs that no slot has begun.
    pub(super) fn return_waiting(&self) {
        let state = &mut *self.state.lock();
        for Claimed { claim, .. } in state.waiting.drain(..) {
            state.ended.push(Ended { claim, outcome: Outcome::Unbegun });
        }
        state.forget_pace();
        self.has_ended.notify_one();
    }

    /// Waits for a job for `slot` to run. Returns `None` if `is_stopping` is true when a job is
    /// offered.
    pub(super) async fn begin(&self, slot: usize, is_stopping: impl Fn() -> bool) -> Option<Begun> {
        loop {
            let permit = self.offered.acquire().await.expect("the semaphore is never closed");
            permit.forget();
            if is_stopping() {
                return None;
            }
            let mut state = self.state.lock();
            if let Some(Claimed { claim, kind, payload }) = state.waiting.pop_front() {
                let attempt = Arc::new(Attempt::new(claim));
                state.kinds[kind].running += 1;
                state.slots[slot] =
                    Some(Running { attempt: attempt.clone(), kind, began: Instant::now() });
                self.wake_services(&state);
                return Some(Begun { attempt, kind, payload });
            }
        }
    }

    /// Frees `slot`, and keeps `outcome` for the storer. It does nothing if the slot's job has been
    /// interrupted.
    pub(super) fn end(&self, slot: usize, outcome: Outcome) {
        let mut state = self.state.lock();
        let Some(Running { attempt, kind, began }) = state.slots[slot].take() else {
            return;
        };
        state.ended.push(Ended { claim: attempt.claim.clone(), outcome });
        let kind = &mut state.kinds[kind];
        kind.running -= 1;
        kind.pace.count(began.elapsed());
        if kind.limit.is_some() {
            // The last claim may have left this kind out.
            self.hint.notify_one();
        }
        self.wake_services(&state);
    }

    /// Removes the running jobs from their slots and marks them to be returned to the queue.
    /// Returns the descriptions of those that will run again, for the shutdown log.
    pub(super) fn interrupt(&self) -> Vec<InFlight> {
        let state = &mut *self.state.lock();
        let mut handed_back = Vec::new();
        for running in state.slots.iter_mut().filter_map(Option::take) {
            state.kinds[running.kind].running -= 1;
            let attempt = &running.attempt;
            let outcome = match attempt.end_of_hold() {
                Some(EndOfHold::Completed) => Outcome::Completed,
                _ => Outcome::Interrupted,
            };
            if attempt.end_of_hold().is_none() && !attempt.cancelled.is_cancelled() {
                handed_back.push(running.describe());
            }
            state.ended.push(Ended { claim: attempt.claim.clone(), outcome });
        }
        self.has_ended.notify_one();
        handed_back
    }

    /// Waits for outcomes to store. The jobs stay held until they are [forgotten](Self::forget).
    pub(super) async fn take_ended(&self) -> Vec<Ended> {
        loop {
            self.has_ended.notified().await;
            let ended = mem::take(&mut self.state.lock().ended);
            if !ended.is_empty() {
                return ended;
            }
        }
    }

    /// Notes that the database no longer has these jobs locked for this replica.
    pub(super) fn forget(&self, stored: &[Ended]) {
        let mut state = self.state.lock();
        for ended in stored {
            state.held.remove(&identity(&ended.claim));
        }
        if state.held.is_empty() {
            self.is_empty.notify_one();
        }
        self.has_room.notify_one();
    }

    /// Takes on those of `locked` that this replica knows nothing of, to return them to the queue.
    /// `held` is what [`held`](Self::held) gave before `locked` was read.
    pub(super) fn adopt_orphans(&self, locked: Vec<Claim>, held: &Held) {
        let mut state = self.state.lock();
        for claim in locked {
            if !held.0.contains(&identity(&claim)) {
                state.held.insert(identity(&claim));
                state.ended.push(Ended { claim, outcome: Outcome::Unbegun });
                self.has_ended.notify_one();
            }
        }
    }

    pub(super) fn held(&self) -> Held {
        Held(self.state.lock().held.clone())
    }

    pub(super) fn held_count(&self) -> usize {
        self.state.lock().held.len()
    }

    /// Resolves once this replica holds no job.
    pub(super) async fn emptied(&self) {
        while self.held_count() > 0 {
            self.is_empty.notified().await;
        }
    }

    pub(super) fn running(&self) -> Vec<Arc<Attempt>> {
        self.state.lock().running().map(|running| running.attempt.clone()).collect()
    }

    pub(super) fn in_flight(&self) -> Vec<InFlight> {
        self.state.lock().running().map(Running::describe).collect()
    }

    /// Fails if so many outcomes have piled up that the replica has stopped claiming.
    pub(super) fn verdict(&self) -> Result {
        let state = self.state.lock();
        let has_stopped = state.full_since.is_some_and(|since| since.elapsed() >= PATIENCE);
        ensure!(
            !has_stopped,
            "it has yet to store the outcomes of {} jobs",
            state.unstored_count()
        );
        Ok(())
    }

    /// While jobs are waiting, outcomes gather into a larger batch.
    fn wake_services(&self, state: &State) {
        if state.waiting.is_empty() {
            self.has_room.notify_one();
            self.has_ended.notify_one();
        }
    }
}

/// The jobs that a replica held at one moment.
pub(super) struct Held(HashSet<(i64, Option<i64>)>);

/// A replica that was presumed dead can hold two attempts at one job.
fn identity(claim: &Claim) -> (i64, Option<i64>) {
    (claim.id, claim.mark)
}

impl State {
    fn running(&self) -> impl Iterator<Item = &Running> {
        self.slots.iter().flatten()
    }

    fn running_count(&self) -> usize {
        self.kinds.iter().map(|kind| kind.running).sum()
    }

    fn unstored_count(&self) -> usize {
        self.held.len() - self.waiting.len() - self.running_count()
    }

    fn room(&self) -> Room {
        let slots = self.slots.len();
        let free = slots - self.running_count();
        let pace: Pace = self.kinds.iter().map(|kind| kind.pace).sum();
        let total = free + pace.jobs_to_claim_ahead(slots);
        let room_for = |kind: &Kind| {
            // Without room for one, quick jobs that keep every slot busy would shut this kind out.
            let by_pace = free + kind.pace.jobs_to_claim_ahead(slots).max(1);
            let by_limit = kind.limit.map_or(total, |limit| limit - kind.running);
            total.min(by_pace).min(by_limit)
        };
        Room { total, by_kind: self.kinds.iter().map(room_for).collect() }
    }

    fn forget_pace(&mut self) {
        for kind in &mut self.kinds {
            kind.pace = Pace::default();
        }
    }

    fn end_of_wait(&self) -> Option<Instant> {
        (!self.waiting.is_empty()).then_some(self.waiting_until)
    }
}

impl Running {
    fn describe(&self) -> InFlight {
        InFlight::new(self.attempt.claim.to_string(), self.began.elapsed())
    }
}

#[cfg(test)]
mod tests;
