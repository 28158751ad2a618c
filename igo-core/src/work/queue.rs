//! A queue that a shutdown empties.

use std::fmt;

use tokio::sync::{Semaphore, mpsc};

use super::span::Origin;
use crate::{App, Refused, Result, Tracker, Work, isolation::catch_fault};

/// The sending end of a queue, from [`App::queue`]. Cheap to clone.
pub struct Queue<T> {
    tracker: Tracker,
    items: mpsc::Sender<(T, Work, Origin)>,
}

impl App {
    /// Adds a queue in memory for `capacity` items, which `handle` takes one at a time and in order.
    /// It runs in scripts too, and the drain waits until it is empty.
    ///
    /// An item's error or panic is logged, and the next item is handled as usual.
    ///
    /// ```
    /// # async fn assemble(app: &mut igo_core::App) -> igo_core::Result {
    /// let mail = app.queue("mail", 100, "shop@example.com", async |sender, address| {
    ///     Ok(println!("from {sender} to {address}"))
    /// });
    /// mail.push("ops@example.com").await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn queue<S, T, F, Fut>(
        &mut self,
        name: &str,
        capacity: usize,
        state: S,
        handle: F,
    ) -> Queue<T>
    where
        S: Clone + Send + 'static,
        T: Send + 'static,
        F: FnOnce(S, T) -> Fut + Clone + Send + 'static,
        Fut: Future<Output = Result> + Send + 'static,
    {
        if capacity == 0 {
            self.mistakes.push(format!("the queue '{name}' has a capacity of zero"));
        }
        let capacity = capacity.clamp(1, Semaphore::MAX_PERMITS);
        let (items, mut queued) = mpsc::channel::<(T, Work, Origin)>(capacity);
        let label = name.to_owned();
        self.consumer(name, async move |stop| {
            while let Some((item, _work, origin)) = stop.or(queued.recv()).await.flatten() {
                let handle = handle.clone();
                let state = state.clone();
                let task = async { catch_fault(async { handle(state, item).await }).await.err() };
                origin.run(&label, task, || format!("an item of '{label}'")).await;
            }
            Ok(())
        });
        Queue { tracker: self.tracker(name), items }
    }
}

impl<T: Send> Queue<T> {
    /// Adds an item, and waits for room if the queue is full.
    ///
    /// Items are accepted throughout the drain, and refused after it. The queue's own handler must
    /// not await this, since only it can make room and a full queue would deadlock.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped before it resolves, the item is dropped and not queued.
    #[track_caller]
    pub fn push(&self, item: T) -> impl Future<Output = Result<(), Refused>> + Send + use<'_, T> {
        const WHAT: &str = "queued item";
        let work = self.tracker.track(WHAT);
        let origin = Origin::current();
        async move {
            let sent = self.items.send((item, work?, origin)).await;
            sent.map_err(|_| self.tracker.refusal(WHAT))
        }
    }
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        Self { tracker: self.tracker.clone(), items: self.items.clone() }
    }
}

impl<T> fmt::Debug for Queue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").field("tracker", &self.tracker).finish_non_exhaustive()
    }
}
