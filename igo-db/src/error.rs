//! The errors that a query can return.

use std::{error::Error as _, panic::Location, time::Duration};

use igo_core::{anyhow::anyhow, pool};
use tokio_postgres::{
    Row,
    error::{DbError, SqlState},
};

pub(crate) type Caller = &'static Location<'static>;

/// Why a query failed. The `pool` fields hold the pool's label, such as `Db 'main'`.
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
    /// `query_one` found no row or several rows, or `query_opt` found several rows.
    #[error("expected one row, found {found}")]
    RowCount { found: usize },
    /// The statement ran for longer than `query_timeout`, and is cancelled. It may have taken
    /// effect. If it was part of a transaction, that transaction can no longer be used.
    #[error("{pool} did not answer within {limit:?}, at {}:{}", caller.file(), caller.line())]
    #[non_exhaustive]
    TimedOut { pool: String, limit: Duration, caller: &'static Location<'static> },
    /// The server refused the statement, or the connection broke. The source line that ran the
    /// statement is in its span and in the log.
    #[error("{}", explain(.0))]
    Postgres(tokio_postgres::Error),
}

/// A constraint that a statement has violated, with its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Violation<'a> {
    /// A primary key, a unique constraint or a unique index.
    Unique(&'a str),
    /// A foreign key, from either of its sides.
    ForeignKey(&'a str),
}

impl Error {
    /// The server's code for the error, such as [`SqlState::UNIQUE_VIOLATION`].
    pub fn code(&self) -> Option<&SqlState> {
        match self {
            Self::Postgres(error) => error.code(),
            _ => None,
        }
    }

    /// Whether the server has aborted the transaction for a conflict with another one: a
    /// serialization failure or a deadlock. Nothing was committed, and a new attempt may succeed.
    pub fn is_transaction_conflict(&self) -> bool {
        let conflicts = [SqlState::T_R_SERIALIZATION_FAILURE, SqlState::T_R_DEADLOCK_DETECTED];
        self.code().is_some_and(|code| conflicts.contains(code))
    }

    /// The unique or foreign-key constraint that the statement has violated, if that is the error.
    /// A later release may recognise more kinds of constraint, so match on the kind.
    pub fn violation(&self) -> Option<Violation<'_>> {
        let Self::Postgres(error) = self else { return None };
        let constraint = error.as_db_error()?.constraint().unwrap_or_default();
        match *error.code()? {
            SqlState::UNIQUE_VIOLATION => Some(Violation::Unique(constraint)),
            SqlState::FOREIGN_KEY_VIOLATION | SqlState::RESTRICT_VIOLATION => {
                Some(Violation::ForeignKey(constraint))
            }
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

/// Formats an error together with its cause, because tokio-postgres itself prints only "db error".
/// The server's `DETAIL` is left out, since it quotes values from rows.
pub(crate) fn explain(error: &tokio_postgres::Error) -> String {
    if let Some(refusal) = error.as_db_error() {
        return format!("{} (SQLSTATE {})", without_values(refusal), refusal.code().code());
    }
    let mut text = error.to_string();
    let mut next = error.source();
    while let Some(cause) = next {
        text += &format!(": {cause}");
        next = cause.source();
    }
    text
}

/// Like [`explain`], as an error.
pub(crate) fn explained(error: tokio_postgres::Error) -> igo_core::Error {
    anyhow!(explain(&error))
}

/// Returns the server's message, with the quoted value removed if the error is of class 22 (data
/// exception). Those errors quote the offending value, which comes from a parameter or a row.
fn without_values(refusal: &DbError) -> String {
    const QUOTES: [char; 3] = ['"', '«', '»'];
    let message = refusal.message();
    if refusal.code().code().starts_with("22")
        && let Some((before, _)) = message.split_once(QUOTES)
        && let Some((_, after)) = message.rsplit_once(QUOTES)
    {
        return format!("{before}\"…\"{after}");
    }
    message.to_owned()
}

pub(crate) fn at_most_one(mut rows: Vec<Row>) -> Result<Option<Row>, Error> {
    if rows.len() > 1 { Err(Error::RowCount { found: rows.len() }) } else { Ok(rows.pop()) }
}

pub(crate) fn exactly_one(rows: Vec<Row>) -> Result<Row, Error> {
    at_most_one(rows)?.ok_or(Error::RowCount { found: 0 })
}
