//! What a query can fail with.

use std::{error::Error as _, iter};

use igo_core::pool;
use tokio_postgres::{Row, error::SqlState};

/// Why a query failed. `pool` reads like `Db 'main'`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text covers its fields")]
pub enum Error {
    /// The pool has closed, and will never connect again.
    #[error("{}", pool::Error::Closed { pool: pool.clone() })]
    Closed { pool: String },
    /// No connection was free or could be made in time. The statement was not sent.
    #[error("{}", pool::Error::Unavailable { pool: pool.clone(), reason: reason.clone() })]
    Unavailable { pool: String, reason: String },
    /// `query_one` found no row or several, or `query_opt` several.
    #[error("expected one row, found {found}")]
    RowCount { found: usize },
    /// The server refused the statement, or the connection broke.
    #[error("{}", explain(.0))]
    Postgres(tokio_postgres::Error),
}

impl Error {
    /// The server's code for the error, such as [`SqlState::UNIQUE_VIOLATION`].
    pub fn code(&self) -> Option<&SqlState> {
        match self {
            Self::Postgres(error) => error.code(),
            _ => None,
        }
    }
}

impl From<pool::Error> for Error {
    fn from(error: pool::Error) -> Self {
        match error {
            pool::Error::Closed { pool } => Self::Closed { pool },
            pool::Error::Unavailable { pool, reason } => Self::Unavailable { pool, reason },
        }
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Postgres(error)
    }
}

/// tokio-postgres prints only "db error", and keeps the cause in the chain. The server's `DETAIL`
/// is left out, since it quotes the values of rows.
pub(crate) fn explain(error: &tokio_postgres::Error) -> String {
    match error.as_db_error() {
        Some(refusal) => format!("{} (SQLSTATE {})", refusal.message(), refusal.code().code()),
        None => iter::successors(error.source(), |cause| (*cause).source())
            .fold(error.to_string(), |text, cause| format!("{text}: {cause}")),
    }
}

pub(crate) fn at_most_one(mut rows: Vec<Row>) -> Result<Option<Row>, Error> {
    if rows.len() > 1 { Err(Error::RowCount { found: rows.len() }) } else { Ok(rows.pop()) }
}

pub(crate) fn exactly_one(rows: Vec<Row>) -> Result<Row, Error> {
    at_most_one(rows)?.ok_or(Error::RowCount { found: 0 })
}
