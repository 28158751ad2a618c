//! A bb8 pool that really closes.
//!
//! bb8 has no `close`, and reports every failure as a time-out. [`Pool`] wraps any bb8 manager and
//! adds what a shutdown needs: it wakes waiters, waits for borrowed connections by name, and
//! refuses every later use. It adds itself to the app as a plugin.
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

mod close;
mod gate;
mod options;
mod pooled;
mod sockets;

use std::{fmt, panic::Location, sync::Arc};

use anyhow::anyhow;
pub use bb8;
use bb8::ManageConnection;
pub use options::Options;
use parking_lot::RwLock;
pub use pooled::Pooled;
pub use sockets::Sockets;
use tokio::{sync::Semaphore, time::timeout};

use self::gate::{Gate, Gated};
use crate::{App, Handle, Result, work::Ledger};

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
pub struct Pool<M: ManageConnection>(Arc<Shared<M>>);

struct Shared<M: ManageConnection> {
    app: Handle,
    options: Options,
    gate: Arc<Gate<M>>,
    /// Taken at the close. Never handed out, since every clone would keep its connections alive.
    bb8: RwLock<Option<bb8::Pool<Gated<M>>>>,
    /// bb8 lets a newcomer overtake those who wait. This makes the queue fair, and closable.
    turns: Arc<Semaphore>,
    borrowed: Ledger,
}

impl<M: ManageConnection> Pool<M> {
    /// Makes one real connection, and adds the pool to the app.
    ///
    /// `manager` is given the pool's [`Sockets`], for connections that have a task of their own.
    /// `has_broken` is asked at every borrow and return. `is_valid` is only the plugin's `check`.
    pub async fn open(
        app: &mut App,
        options: Options,
        manager: impl FnOnce(Sockets) -> M,
    ) -> Result<Self>
    where
        M::Error: Into<crate::Error>,
    {
        options.validate(app.config())?;
        let sockets = Sockets::new(app.life.runtime.clone());
        let gate = Arc::new(Gate::new(manager(sockets.clone()), sockets, options.connect_timeout));
        let bb8 = bb8::Pool::builder()
            .max_size(options.max_size)
            .connection_timeout(options.acquire_timeout)
            .test_on_check_out(false)
            .build_unchecked(Gated(gate.clone()));
        let pool = Self(Arc::new(Shared {
            app: app.handle(),
            turns: Arc::new(Semaphore::new(options.max_size as usize)),
            options,
            gate,
            bb8: RwLock::new(Some(bb8.clone())),
            borrowed: Ledger::default(),
        }));
        app.add(pool.clone());

        let label = pool.label();
        let first = bb8.dedicated_connection().await;
        let first = first.map_err(|cause| anyhow!("{label} cannot connect: {cause}"))?;
        bb8.add(first).map_err(|_| anyhow!("{label} lost its first connection at once"))?;
        Ok(pool)
    }

    /// Borrows a connection, first come first served. Dropping the future gives up the turn.
    #[track_caller]
    pub fn get(&self) -> impl Future<Output = Result<Pooled<M>, Error>> + Send + use<'_, M> {
        let caller = Location::caller();
        async move {
            match timeout(self.0.options.acquire_timeout, self.borrow(caller)).await {
                Ok(Some(connection)) => Ok(connection),
                _ if self.is_closed() => Err(self.closed(caller)),
                _ => Err(self.unavailable()),
            }
        }
    }

    /// Whether the close has begun.
    pub fn is_closed(&self) -> bool {
        self.0.turns.is_closed()
    }

    /// How messages name this pool, such as `Db 'main'`.
    pub fn label(&self) -> &str {
        &self.0.options.label
    }

    async fn borrow(&self, caller: &'static Location<'static>) -> Option<Pooled<M>> {
        let shared = &self.0;
        let turn = shared.turns.clone().acquire_owned().await.ok()?;
        let owner = shared.options.plugin.clone();
        let ticket = shared.borrowed.enter(owner, "borrowed connection", Some(caller)).ok()?;
        let bb8 = shared.bb8.read().clone()?;
        loop {
            let mut connection = tokio::select! {
                biased;
                connection = bb8.get_owned() => connection.ok()?,
                () = shared.gate.closed.cancelled() => return None,
            };
            if !shared.gate.manager.has_broken(&mut connection.inner) {
                return Some(Pooled::new(self.clone(), connection, turn, ticket));
            }
            connection.discard = true;
        }
    }

    fn closed(&self, caller: &Location<'_>) -> Error {
        let error = Error::Closed { pool: self.label().to_owned() };
        tracing::warn!(target: "igo", "{error} It was used at {}:{}.", caller.file(), caller.line());
        error
    }

    fn unavailable(&self) -> Error {
        let Options { max_size, acquire_timeout, .. } = &self.0.options;
        let reason = self.0.gate.last_error.lock().clone().unwrap_or_else(|| {
            format!("none of its {max_size} connection(s) was free within {acquire_timeout:?}")
        });
        Error::Unavailable { pool: self.label().to_owned(), reason }
    }
}

impl<M: ManageConnection> Clone for Pool<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M: ManageConnection> fmt::Debug for Pool<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.label()).finish()
    }
}
