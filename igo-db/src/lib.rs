//! PostgreSQL connection pools for igo, which close their sessions at shutdown.
//!
//! A connection is reused only if its session is clean, and is closed otherwise. An abandoned query
//! is cancelled on the server, and a clean shutdown leaves no session behind.
//!
//! ```no_run
//! use igo_core::{App, Result};
//! use igo_db::Db;
//!
//! async fn assemble(app: &mut App) -> Result<Db> {
//!     let db = Db::open(app, "main").await?;
//!     let sum: i32 = db.query_one("select 1 + $1", &[&2]).await?.get(0);
//!     assert_eq!(sum, 3);
//!     Ok(db)
//! }
//! ```

#[doc(hidden)]
pub mod __private;
mod connection;
mod db;
mod error;
mod executor;
mod listen;
mod locks;
mod migrate;
mod migrate_script;
mod open;
mod scratch;
mod session;
mod settings;
mod span;
mod sql;
#[cfg(feature = "sqlx")]
mod sqlx_pool;
mod stand_in;
mod transaction;
mod unprepared;
mod url;

pub use igo_core::pool::{Delivery, Subscription};
#[cfg(feature = "sqlx")]
pub use sqlx;
pub use tokio_postgres::{self, Row};

#[cfg(feature = "sqlx")]
pub use crate::sqlx_pool::open_sqlx;
pub use crate::{
    connection::Connection,
    db::Db,
    error::{Error, Violation},
    executor::Executor,
    migrate_script::migrate_script,
    transaction::{Isolation, Savepoint, Transaction},
};

/// The parameters of a statement, such as `&[&id, &name]`.
pub type Params<'a> = &'a [&'a (dyn tokio_postgres::types::ToSql + Sync)];
