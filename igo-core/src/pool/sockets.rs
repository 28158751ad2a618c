//! The tasks that drive a pool's connections. Once they have ended, the sockets are closed.

use std::{fmt, sync::Arc};

use futures_util::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use parking_lot::Mutex;
use slab::Slab;
use tokio::{runtime, task::AbortHandle};
use tokio_util::sync::CancellationToken;

use crate::{
    isolation::unless,
    work::{Ledger, Ticket},
};

type Interrupt = Arc<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>;

/// Runs the tasks that own a pool's sockets, so that closing the pool can wait for them.
#[derive(Clone)]
pub struct Sockets {
    runtime: runtime::Handle,
    open: Ledger,
    /// The connections that have not ended by themselves.
    tasks: Arc<Mutex<Slab<Task>>>,
    severed: CancellationToken,
}

struct Task {
    handle: AbortHandle,
    interrupt: Interrupt,
}

impl Sockets {
    pub(super) fn new(runtime: runtime::Handle) -> Self {
        Self {
            runtime,
            open: Ledger::default(),
            tasks: Arc::default(),
            severed: CancellationToken::new(),
        }
    }

    /// Spawns the task of one connection. It should end soon after the connection is dropped.
    ///
    /// If it is still running shortly before the deadline of the pool's `close`, `interrupt` is
    /// called to stop the connection's work on the server, and the task is dropped.
    pub fn spawn<Fut>(
        &self,
        driver: impl Future<Output = ()> + Send + 'static,
        interrupt: impl Fn() -> Fut + Send + Sync + 'static,
    ) where
        Fut: Future<Output = ()> + Send + 'static,
    {
        let mut tasks = self.tasks.lock();
        if self.severed.is_cancelled() {
            return;
        }
        let ticket = self.hold();
        let key = tasks.vacant_key();
        let all_tasks = self.tasks.clone();
        // `sever` aborts the task. If the task watched the token instead, every message on every
        // connection would take the token's lock.
        let task = self.runtime.spawn(async move {
            let _ticket = ticket;
            driver.await;
            all_tasks.lock().remove(key);
        });
        let interrupt = Arc::new(move || interrupt().boxed());
        tasks.insert(Task { handle: task.abort_handle(), interrupt });
    }

    /// Returns a guard that makes `close` wait for a socket that has no task here, or none yet.
    pub(super) fn hold(&self) -> Option<Ticket> {
        self.open.enter("pool", "socket", None).ok()
    }

    pub(super) async fn unless_severed<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        unless(self.severed.cancelled(), future).await
    }

    pub(super) async fn closed(&self) {
        self.open.idle().await;
    }

    /// How many connections have not ended by themselves.
    pub(super) fn unfinished(&self) -> usize {
        self.tasks.lock().len()
    }

    /// Calls every connection's `interrupt`. They run in the caller's task, so this works even when
    /// the app's runtime is blocked.
    pub(super) async fn interrupt(&self) {
        let interrupts: Vec<_> =
            self.tasks.lock().iter().map(|(_, task)| task.interrupt.clone()).collect();
        join_all(interrupts.iter().map(|interrupt| interrupt())).await;
    }

    pub(super) fn sever(&self) {
        self.severed.cancel();
        for (_, task) in &*self.tasks.lock() {
            task.handle.abort();
        }
    }
}

impl fmt::Debug for Sockets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sockets").finish_non_exhaustive()
    }
}
