//! Opens new connections, and closes old ones.

use std::{sync::Arc, time::Duration};

use bb8::ManageConnection;
use tokio::time::{Instant, sleep, timeout};

use super::{
    Pool,
    stock::{Entry, end_of},
};

/// How long a failed attempt to connect keeps its reservation, which delays the next attempt.
const RETRY: Duration = Duration::from_millis(400);

impl<M: ManageConnection> Pool<M> {
    pub(super) fn retire(&self, reason: &str) -> bool {
        let Some(idle) = self.shared.stock.lock().retire(Instant::now()) else { return false };
        drop(idle);
        self.shared.changed.notify_waiters();
        self.shared.retired.notify_waiters();
        tracing::warn!(target: "igo", "{} is replacing its connections: {reason}", self.label());
        true
    }

    pub(super) async fn connect(&self) -> Result<Entry<M::Connection>, String> {
        let outcome = self.try_to_connect().await;
        self.shared.stock.lock().last_error = outcome.as_ref().err().cloned();
        outcome
    }

    async fn try_to_connect(&self) -> Result<Entry<M::Connection>, String> {
        const CLOSED: &str = "the pool is closed";
        let shared = &self.shared;
        // `close` waits for this guard, so that a session that is still being opened ends cleanly.
        let _guard = shared.sockets.hold();
        if self.is_closed() {
            return Err(CLOSED.into());
        }
        let generation = shared.stock.lock().generation;
        let limit = shared.options.connect_timeout;
        // Boxed, or the depth of its type would count against the recursion limit of the app.
        let connecting = Box::pin(shared.manager.connect());
        match shared.sockets.unless_severed(timeout(limit, connecting)).await {
            Some(Ok(Ok(connection))) => Ok(Entry {
                connection: Box::new(connection),
                expires_at: end_of(shared.options.max_lifetime, Instant::now()),
                generation,
            }),
            Some(Ok(Err(error))) => Err(format!("{:#}", (shared.to_error)(error))),
            Some(Err(_)) => Err(format!("no answer within {limit:?}")),
            None => Err(CLOSED.into()),
        }
    }

    /// Opens a connection that the stock has reserved. It runs in its own task, so it continues if
    /// the borrower stops waiting.
    pub(super) fn connect_in_background(&self) {
        let mut reservation = Reservation { pool: self.clone(), made: None };
        self.shared.app.life.runtime().spawn(async move { reservation.fill().await });
    }

    /// Starts the task that closes idle connections which are past their limits.
    pub(super) fn start_reaper(&self) {
        let lifetime = self.shared.options.max_lifetime;
        let idle = self.shared.options.idle_timeout;
        let limits = [lifetime, idle].into_iter().filter(|limit| !limit.is_zero());
        let Some(shortest) = limits.min() else { return };
        let period = (shortest / 4).clamp(Duration::from_millis(10), Duration::from_secs(30));
        let weak = Arc::downgrade(&self.shared);
        self.shared.app.life.runtime().spawn(async move {
            loop {
                sleep(period).await;
                let Some(shared) = weak.upgrade() else { return };
                if shared.permits.is_closed() {
                    return;
                }
                let spent = shared.stock.lock().reap(idle, Instant::now());
                drop(spent);
            }
        });
    }
}

/// Room in the pool for one more connection. Dropping it releases the room, even if the manager has
/// panicked, and adds the connection if one was made.
struct Reservation<M: ManageConnection> {
    pool: Pool<M>,
    made: Option<Entry<M::Connection>>,
}

impl<M: ManageConnection> Reservation<M> {
    async fn fill(&mut self) {
        if let Ok(mut entry) = self.pool.connect().await
            && !self.pool.shared.manager.has_broken(&mut entry.connection)
        {
            self.made = Some(entry);
            return;
        }
        sleep(RETRY).await;
    }
}

impl<M: ManageConnection> Drop for Reservation<M> {
    fn drop(&mut self) {
        let mut stock = self.pool.shared.stock.lock();
        stock.connecting -= 1;
        let refused = self.made.take().and_then(|made| stock.put_idle(made, Instant::now()));
        // Closing a connection may take a while, so it happens outside the lock.
        drop(stock);
        drop(refused);
        self.pool.shared.changed.notify_waiters();
    }
}
