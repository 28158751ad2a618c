//! PostgreSQL pools for igo that really close.
//!
//! A connection comes back to its pool clean or not at all, a query that is given up is cancelled
//! on the server, and a clean shutdown leaves no abandoned session.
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

mod connection;
mod db;
mod error;
mod manager;
mod migrate;
mod session;
mod tls;
mod transaction;
mod url;

pub use tokio_postgres::{self, Row};

pub use crate::{connection::Connection, db::Db, error::Error, transaction::Transaction};

/// The parameters of a statement, such as `&[&id, &name]`.
pub type Params<'a> = &'a [&'a (dyn tokio_postgres::types::ToSql + Sync)];
