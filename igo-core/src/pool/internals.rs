//! The parts of a pool that only igo's own drivers use.

use std::panic::Location;

use bb8::ManageConnection;
use futures_util::Stream;
use tokio::task::JoinHandle;
use tracing::Instrument;

use super::{Options, Pool, Sockets, Subscription, subscription};
use crate::{App, Result};

/// The methods of [`Pool`] that are not part of its public API.
pub trait PoolInternals<M: ManageConnection>: Sized {
    /// Makes an empty pool, and does not add it to the app. This is for a plugin that holds more
    /// than the pool, and that calls the pool's [`Plugin`](crate::Plugin) methods from its own.
    fn detached(app: &App, options: Options, manager: impl FnOnce(Sockets) -> M) -> Result<Self>
    where
        M::Error: Into<crate::Error>;

    /// Makes an empty pool with the options of this one, and does not add it to the app.
    fn sibling(&self, manager: impl FnOnce(Sockets) -> M) -> Self
    where
        M::Error: Into<crate::Error>;

    /// Returns the manager. Use it to open a connection that the pool does not count or lend.
    fn manager(&self) -> &M;

    /// Replaces every connection, because the server is no longer the right one, and logs `reason`.
    /// Idle connections close now, borrowed ones when they come back, and subscriptions reconnect.
    ///
    /// New connections may lead to the same server. To prevent a storm of reconnects, a call within
    /// a second of the last successful one does nothing and returns `false`. That cooldown doubles
    /// while the calls go on, up to 16 s.
    fn retire_connections(&self, reason: &str) -> bool;

    /// Runs `task` on the app's runtime, in the current span. A drain that is not over yet waits
    /// for it, and names it by `what` and `caller`.
    fn spawn_tracked<T: Send + 'static>(
        &self,
        what: &'static str,
        caller: &'static Location<'static>,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T>;

    /// Makes a subscription out of streams that each own a connection, and end when it breaks.
    ///
    /// `first` is read first, if there is one. Each later stream comes from `reconnect`, which is
    /// tried until it succeeds. The pool's close waits until the last stream has been dropped.
    fn subscription<S, Fut>(
        &self,
        first: Option<S>,
        reconnect: impl Fn(Self) -> Fut + Send + Sync + 'static,
    ) -> Subscription<S::Item>
    where
        S: Stream<Item: Send> + Send + 'static,
        Fut: Future<Output = Result<S>> + Send;
}

impl<M: ManageConnection> PoolInternals<M> for Pool<M> {
    fn detached(app: &App, options: Options, manager: impl FnOnce(Sockets) -> M) -> Result<Self>
    where
        M::Error: Into<crate::Error>,
    {
        options.validate(app.config())?;
        Ok(Self::empty(app.handle(), options, manager))
    }

    fn sibling(&self, manager: impl FnOnce(Sockets) -> M) -> Self
    where
        M::Error: Into<crate::Error>,
    {
        Self::empty(self.shared.app.clone(), self.shared.options.clone(), manager)
    }

    fn manager(&self) -> &M {
        &self.shared.manager
    }

    fn retire_connections(&self, reason: &str) -> bool {
        self.retire(reason)
    }

    fn spawn_tracked<T: Send + 'static>(
        &self,
        what: &'static str,
        caller: &'static Location<'static>,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        let life = &self.shared.app.life;
        let ticket = life.begin_work(self.label(), what, caller).ok();
        let tracked = async move {
            let _ticket = ticket;
            task.await
        };
        life.runtime().spawn(tracked.in_current_span())
    }

    fn subscription<S, Fut>(
        &self,
        first: Option<S>,
        reconnect: impl Fn(Self) -> Fut + Send + Sync + 'static,
    ) -> Subscription<S::Item>
    where
        S: Stream<Item: Send> + Send + 'static,
        Fut: Future<Output = Result<S>> + Send,
    {
        subscription::start(self.clone(), first, reconnect)
    }
}
