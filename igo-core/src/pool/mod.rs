//! A connection pool that closes its connections at shutdown.
//!
//! [`Pool`] takes any bb8 manager, and adds what a shutdown and a fail-over need. On closing, it
//! wakes waiting borrowers, waits for borrowed connections (each named by the line that borrowed
//! it) and refuses every later use. It adds itself to the app as a plugin.
//!
//! ```
//! use igo_core::{App, Config, Layer, pool::{Options, Pool, bb8}};
//!
//! struct Manager;
//!
//! impl bb8::ManageConnection for Manager {
//!     type Connection = Vec<u8>;
//!     type Error = std::io::Error;
//!
//!     async fn connect(&self) -> std::io::Result<Vec<u8>> { Ok(Vec::new()) }
//!     async fn is_valid(&self, _: &mut Vec<u8>) -> std::io::Result<()> { Ok(()) }
//!     fn has_broken(&self, _: &mut Vec<u8>) -> bool { false }
//! }
//!
//! # #[tokio::main] async fn main() -> igo_core::Result {
//! let (app, pool) = App::start(Config::default(), async |app| {
//!     Pool::open(app, Options::new("Search", "main", Layer::Database), |_| Manager).await
//! })
//! .await?;
//! pool.get().await?.push(1);
//! app.shutdown().await;
//! let refusal = pool.get().await.unwrap_err().to_string();
//! assert_eq!(refusal, "Search 'main' is closed: the application is shutting down.");
//! # Ok(()) }
//! ```

mod check;
mod close;
pub(crate) mod internals;
pub(crate) mod options;
pub(crate) mod pooled;
pub(crate) mod silence;
mod sockets;
mod stock;
mod subscription;
mod upkeep;
mod waits;

use std::{fmt, panic::Location, pin::pin, sync::Arc};

use anyhow::{anyhow, bail};
pub use bb8;
use bb8::ManageConnection;
use futures_util::future::poll_immediate;
pub use options::Options;
use parking_lot::Mutex;
pub use pooled::Pooled;
pub use sockets::Sockets;
pub use subscription::{Delivery, Subscription};
use tokio::{
    sync::{Notify, Semaphore},
    task::coop::consume_budget,
    time::{Instant, timeout},
};

use self::{stock::Stock, waits::Waits};
use crate::{App, Handle, Result};

/// Why no connection could be borrowed. `pool` reads like `Db 'main'`.
#[derive(Debug, Clone, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's text covers its fields")]
pub enum Error {
    /// The pool has closed, and will never connect again.
    #[error("{pool} is closed: the application is shutting down.")]
    Closed { pool: String },
    /// No connection was free or could be made in time, for this `reason`.
    #[error("{pool} is unavailable: {reason}")]
    Unavailable { pool: String, reason: String },
}

/// A closable pool of `M`'s connections. Cheap to clone.
pub struct Pool<M: ManageConnection> {
    shared: Arc<Shared<M>>,
}

struct Shared<M: ManageConnection> {
    app: Handle,
    options: Options,
    manager: M,
    /// Stored as a function, so that only the constructors need `M::Error: Into<crate::Error>`.
    to_error: fn(M::Error) -> crate::Error,
    sockets: Sockets,
    /// One permit for each connection that may be borrowed. The semaphore serves borrowers in
    /// order, and closing it wakes them.
    permits: Semaphore,
    stock: Mutex<Stock<M::Connection>>,
    /// Wakes `close`, and the borrowers that hold a permit and wait for a connection.
    changed: Notify,
    /// Wakes subscriptions when the pool retires its connections.
    retired: Notify,
    waits: Waits,
}

impl<M: ManageConnection> Pool<M> {
    /// Makes one real connection, and adds the pool to the app.
    ///
    /// `manager` receives the pool's [`Sockets`], for connections that have a task of their own.
    /// The pool calls `has_broken` at every borrow and return, and `is_valid` only in the plugin's
    /// `check`.
    pub async fn open(
        app: &mut App,
        options: Options,
        manager: impl FnOnce(Sockets) -> M,
    ) -> Result<Self>
    where
        M::Error: Into<crate::Error>,
    {
        options.validate(app.config())?;
        let pool = Self::empty(app.handle(), options, manager);
        app.add(pool.clone());
        let label = pool.label();
        let first = pool.connect().await;
        let mut first = first.map_err(|cause| anyhow!("{label} cannot connect: {cause}"))?;
        if pool.shared.manager.has_broken(&mut first.connection) {
            bail!("{label} connected, but the connection broke at once");
        }
        pool.shared.stock.lock().put_idle(first, Instant::now());
        Ok(pool)
    }

    fn empty(app: Handle, options: Options, manager: impl FnOnce(Sockets) -> M) -> Self
    where
        M::Error: Into<crate::Error>,
    {
        let sockets = Sockets::new(app.life.runtime().clone());
        let shared = Shared {
            app,
            manager: manager(sockets.clone()),
            to_error: Into::into,
            sockets,
            permits: Semaphore::new(options.max_size as usize),
            options,
            stock: Mutex::default(),
            changed: Notify::new(),
            retired: Notify::new(),
            waits: Waits::default(),
        };
        let pool = Self { shared: Arc::new(shared) };
        pool.start_reaper();
        pool
    }

    /// Borrows a connection. Borrowers are served in the order in which they arrive.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up the caller's place in the queue.
    #[track_caller]
    pub fn get(&self) -> impl Future<Output = Result<Pooled<M>, Error>> + Send + use<'_, M> {
        let caller = Location::caller();
        async move {
            let mut borrow = pin!(self.borrow(caller));
            // Poll once first, to avoid creating a timer when a connection is available.
            let borrowed = match poll_immediate(&mut borrow).await {
                Some(borrowed) => Ok(borrowed),
                None => {
                    let _wait = self.shared.waits.begin();
                    timeout(self.shared.options.acquire_timeout, borrow).await
                }
            };
            match borrowed {
                Ok(Some(connection)) => Ok(connection),
                _ if self.is_closed() => Err(self.closed(caller)),
                _ => Err(self.unavailable()),
            }
        }
    }

    /// Whether the close has begun.
    pub fn is_closed(&self) -> bool {
        self.shared.permits.is_closed()
    }

    /// How messages name this pool, such as `Db 'main'`.
    pub fn label(&self) -> &str {
        &self.shared.options.label
    }

    async fn borrow(&self, caller: &'static Location<'static>) -> Option<Pooled<M>> {
        let permit = self.shared.permits.acquire().await.ok()?;
        let pooled = loop {
            let now = Instant::now();
            let lent = self.shared.stock.lock().lend(caller, now);
            match lent {
                Some((mut entry, loan)) => {
                    // The reaper runs only now and then, so an idle connection may be too old.
                    let is_too_old = entry.has_expired(now);
                    if !is_too_old && !self.shared.manager.has_broken(&mut entry.connection) {
                        break Pooled::new(self.clone(), entry, loan);
                    }
                    self.take_back(None, loan);
                }
                // Boxed, since this path is rare and would otherwise enlarge every borrower's
                // future.
                None => Box::pin(self.wait_for_idle()).await?,
            }
        };
        // `Pooled` returns the permit when it is dropped.
        permit.forget();
        Some(pooled)
    }

    /// Waits until a connection is idle, and starts opening one if the pool has room. Returns
    /// `None` if the pool has closed.
    async fn wait_for_idle(&self) -> Option<()> {
        struct Waiting<'a, C> {
            stock: &'a Mutex<Stock<C>>,
        }

        impl<C> Drop for Waiting<'_, C> {
            fn drop(&mut self) {
                self.stock.lock().waiting -= 1;
            }
        }

        self.shared.stock.lock().waiting += 1;
        let _waiting = Waiting { stock: &self.shared.stock };
        loop {
            let changed = pin!(self.shared.changed.notified());
            let should_connect = {
                let mut stock = self.shared.stock.lock();
                if stock.is_closed {
                    return None;
                }
                if stock.idle() > 0 {
                    return Some(());
                }
                stock.reserve_connect(self.shared.options.max_size as usize)
            };
            if should_connect {
                self.connect_in_background();
            }
            changed.await;
            // A runtime that is shutting down drops each connect task at once. Without this call,
            // the loop would then never yield.
            consume_budget().await;
        }
    }

    fn closed(&self, caller: &Location<'_>) -> Error {
        let error = Error::Closed { pool: self.label().to_owned() };
        tracing::warn!(target: "igo", "{error} It was used at {}:{}.", caller.file(), caller.line());
        error
    }

    fn unavailable(&self) -> Error {
        let Options { max_size, acquire_timeout, .. } = &self.shared.options;
        let stock = self.shared.stock.lock();
        let reason = if let Some(error) = &stock.last_error {
            error.clone()
        } else if stock.connecting == 0 {
            format!("none of its {max_size} connection(s) was free within {acquire_timeout:?}")
        } else {
            format!("no connection could be made within {acquire_timeout:?}")
        };
        Error::Unavailable { pool: self.label().to_owned(), reason }
    }
}

impl<M: ManageConnection> Clone for Pool<M> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone() }
    }
}

impl<M: ManageConnection> fmt::Debug for Pool<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.label()).finish()
    }
}
