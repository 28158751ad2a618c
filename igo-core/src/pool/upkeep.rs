//! Opens new connections, and closes old ones.

use std::time::Duration;

use bb8::ManageConnection;
use tokio::time::{Instant, sleep, timeout};

use super::{Pool, stock::Entry};

/// How long a failed attempt to connect keeps its reservation, which delays the next attempt.
const RETRY: Duration = Duration::from_millis(400);

impl<M: ManageConnection> Pool<M> {
    /// Replaces every connection, because the server is no longer the right one, and logs `reason`.
    /// Idle connections close now, borrowed ones when they come back, and subscriptions reconnect.
    ///
    /// New connections may lead to the same server. To prevent a storm of reconnects, a call within
    /// a second of the last successful one does nothing and returns `false`. That cooldown doubles
    /// while the calls go on, up to 16 s.
    #[doc(hidden)]
    pub fn retire_connections(&self, reason: &str) -> bool {
        let Some(idle) = self.0.stock.lock().retire(Instant::now()) else { return false };
        drop(idle);
        self.0.changed.notify_waiters();
        self.0.retired.notify_waiters();
        tracing::warn!(target: "igo", "{} is replacing its connections: {reason}", self.label());
        true
    }

    pub(super) async fn connect(&self) -> Result<Entry<M::Connection>, String> {
        let shared = &self.0;
        // `close` waits for this guard, so that a session that is still being opened ends cleanly.
        let _connecting = shared.sockets.hold();
        let (generation, limit) = (shared.stock.lock().generation, shared.options.connect_timeout);
        // Boxed, or the depth of its type would count against the recursion limit of the app.
        let connecting = Box::pin(shared.manager.connect());
        let outcome = match self.is_closed() {
            true => None,
            false => shared.sockets.unless_severed(timeout(limit, connecting)).await,
        };
        let outcome = match outcome {
            Some(Ok(Ok(connection))) => Ok(Entry {
                connection: Box::new(connection),
                created_at: Instant::now(),
                generation,
            }),
            Some(Ok(Err(error))) => Err(format!("{:#}", (shared.to_error)(error))),
            Some(Err(_)) => Err(format!("no answer within {limit:?}")),
            None => Err("the pool is closed".into()),
        };
        shared.stock.lock().last_error = outcome.as_ref().err().cloned();
        outcome
    }

    /// Opens a connection that the stock has reserved. It runs in its own task, so it continues if
    /// the borrower stops waiting.
    pub(super) fn connect_in_background(&self) {
        /// Releases the reservation when dropped, even if the manager panics.
        struct Reserved<M: ManageConnection>(Pool<M>, Option<Entry<M::Connection>>);

        impl<M: ManageConnection> Drop for Reserved<M> {
            fn drop(&mut self) {
                let mut stock = self.0.0.stock.lock();
                stock.connecting -= 1;
                let refused = self.1.take().and_then(|made| stock.put_idle(made, Instant::now()));
                drop((stock, refused));
                self.0.0.changed.notify_waiters();
            }
        }

        let mut reserved = Reserved(self.clone(), None);
        self.0.app.0.runtime().spawn(async move {
            let Reserved(pool, made) = &mut reserved;
            let is_sound = |entry: &mut Entry<_>| !pool.manager().has_broken(&mut entry.connection);
            *made = pool.connect().await.ok().take_if(is_sound);
            if made.is_none() {
                sleep(RETRY).await;
            }
        });
    }

    /// Starts the task that closes idle connections which are past their limits.
    pub(super) fn start_reaper(&self) {
        let (lifetime, idle) = (self.0.options.max_lifetime, self.0.options.idle_timeout);
        let limits = [lifetime, idle].into_iter().filter(|limit| !limit.is_zero());
        let Some(shortest) = limits.min() else { return };
        let period = (shortest / 4).clamp(Duration::from_millis(10), Duration::from_secs(30));
        let weak = self.downgrade();
        self.0.app.0.runtime().spawn(async move {
            loop {
                sleep(period).await;
                let Some(shared) = weak.upgrade().filter(|it| !it.permits.is_closed()) else {
                    return;
                };
                let spent = shared.stock.lock().reap(lifetime, idle, Instant::now());
                drop(spent);
            }
        });
    }
}
