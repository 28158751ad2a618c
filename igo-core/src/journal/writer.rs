//! Passes events to the `tracing` subscriber, which may be the app's own and may block or panic.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::lines::{self, Logging};
use crate::{Event, isolation::catch_panic};

/// How long the emitter of an event waits for it to be logged, so that the lines that it logs next
/// come after the event.
const ORDERING_WAIT: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub(super) struct Writer {
    shared: Arc<Shared>,
    has_thread: bool,
}

#[derive(Debug)]
struct Shared {
    logging: Logging,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct Queue {
    /// Each event with its shutdown's id.
    events: VecDeque<(String, Event)>,
    is_writing: bool,
    /// A wait for the subscriber has timed out, so later events are not waited for.
    is_slow: bool,
}

impl Writer {
    pub(super) fn new(logging: Logging) -> Self {
        let shared = Shared { logging, queue: Mutex::default(), changed: Condvar::new() };
        Self { shared: Arc::new(shared), has_thread: false }
    }

    pub(super) fn delegate(&mut self) -> impl FnOnce() + Send + use<> {
        self.has_thread = true;
        let shared = self.shared.clone();
        move || {
            let mut queue = shared.queue.lock();
            loop {
                shared.changed.wait_while(&mut queue, |queue| queue.events.is_empty());
                shared.write_all(&mut queue);
            }
        }
    }

    pub(super) fn push(&self, shutdown_id: String, event: Event) {
        self.shared.queue.lock().events.push_back((shutdown_id, event));
    }

    pub(super) fn write(&self) {
        let Shared { queue, changed, .. } = &*self.shared;
        let mut queue = queue.lock();
        if self.has_thread {
            changed.notify_all();
            if !queue.is_slow {
                let wait = changed.wait_while_for(&mut queue, is_busy, ORDERING_WAIT);
                queue.is_slow = wait.timed_out();
            }
        } else if !queue.is_writing {
            self.shared.write_all(&mut queue);
        }
    }

    pub(super) fn flush(&self, by: Instant) {
        let mut queue = self.shared.queue.lock();
        self.shared.changed.wait_while_until(&mut queue, is_busy, by);
    }
}

impl Shared {
    fn write_all(&self, queue: &mut MutexGuard<'_, Queue>) {
        queue.is_writing = true;
        while let Some((id, event)) = queue.events.pop_front() {
            MutexGuard::unlocked(queue, || catch_panic(|| lines::write(&id, &event, self.logging)));
        }
        queue.is_writing = false;
        self.changed.notify_all();
    }
}

fn is_busy(queue: &mut Queue) -> bool {
    queue.is_writing || !queue.events.is_empty()
}
