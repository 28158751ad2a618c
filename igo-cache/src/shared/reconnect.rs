//! The task that keeps the shared connection open.

use std::{sync::Arc, time::Duration};

use igo_core::{__private::PoolInternals, Result};
use redis::{RedisError, ServerErrorKind};
use tokio::time::{Instant, sleep};

use super::{Shared, Status};
use crate::manager::Link;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(1);

impl Shared {
    /// Records the outcome of the first connection attempt, and starts the task that reconnects
    /// from then on.
    pub(crate) fn keep_connected(self: &Arc<Self>, first: Result<Link>) {
        let link = self.adopt(first);
        let reconnecting = self.clone().reconnect_forever(link);
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(reconnecting));
    }

    /// Reconnects if `error` is READONLY. That error is the only sign that clients get when their
    /// server has become a replica.
    pub(crate) fn reconnect_if_read_only(&self, error: &RedisError) {
        let is_read_only = error.kind() == ServerErrorKind::ReadOnly.into();
        if is_read_only && self.pool.retire_connections("the server is read-only") {
            let mut state = self.state.lock();
            if state.status.link().is_some() {
                self.set_status(&mut state, Status::Connecting);
            }
        }
    }

    async fn reconnect_forever(self: Arc<Self>, mut link: Option<Arc<Link>>) {
        let mut pause = Duration::ZERO;
        loop {
            if let Some(link) = link {
                let connected_at = Instant::now();
                self.until_replacement_needed(link).await;
                // A link that breaks at once counts as a failed attempt, and the pause keeps growing.
                if connected_at.elapsed() >= LONGEST_RETRY {
                    pause = Duration::ZERO;
                }
            }
            sleep(pause).await;
            pause = (2 * pause).clamp(FIRST_RETRY, LONGEST_RETRY);
            let attempt = self.pool.manager().connect_standalone().await;
            link = self.adopt(attempt);
        }
    }

    /// Resolves when `link` has broken, has fallen silent, has been replaced or has reached
    /// `max_lifetime`. In the last case it stays in use until a new link is connected.
    async fn until_replacement_needed(&self, link: Arc<Link>) {
        let lifetime = self.settings.limits.max_lifetime;
        let replaced =
            self.wait_until(|state| if state.status.uses(&link) { None } else { Some(()) });
        tokio::select! {
            () = link.closed.cancelled() => self.stop_using(&link, Status::Connecting),
            () = link.silence.reaches(self.settings.command_timeout) => {
                self.give_up_on(&link);
            }
            () = replaced => {}
            () = sleep(lifetime), if !lifetime.is_zero() => {}
        }
    }

    /// Sets the status from an attempt to connect, and returns the new link if it is now in use.
    fn adopt(&self, attempt: Result<Link>) -> Option<Arc<Link>> {
        let mut state = self.state.lock();
        let old_link_works = state.status.link().is_some_and(|old| !old.closed.is_cancelled());
        let status = match attempt {
            Ok(link) => Status::Up(Arc::new(link)),
            Err(_) if old_link_works => return None,
            Err(error) => Status::Down(format!("{error:#}")),
        };
        self.set_status(&mut state, status);
        state.status.link().cloned()
    }
}
