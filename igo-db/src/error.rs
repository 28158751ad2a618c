//! The errors that a query can return.

use std::{
    error::Error as _, iter, num::NonZeroUsize, panic::Location, ptr, sync::LazyLock,
    time::Duration,
};

use igo_core::pool;
use lru::LruCache;
use parking_lot::Mutex;
use tokio_postgres::{
    Row,
    error::{DbError, SqlState},
};

pub(crate) type Caller = &'static Location<'static>;

/// For each recent error, the source location that ran the statement. The key is the memory address
/// of the error's cause.
///
/// The location cannot be stored in the error itself. Programs match on `Error::Postgres(error)`,
/// so that variant cannot gain a field, and tokio-postgres's error has no room for one. The cause
/// is boxed, so its address stays the same when the error is moved.
static CALLERS: LazyLock<Mutex<LruCache<usize, Caller>>> =
    LazyLock::new(|| Mutex::new(LruCache::new(const { NonZeroUsize::new(1024).unwrap() })));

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
    /// The server refused the statement, or the connection broke. The message names the source line
    /// that ran the statement.
    #[error("{}{}", explain(.0), name_caller(.0))]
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

    pub(crate) fn at(error: tokio_postgres::Error, caller: Caller) -> Self {
        if let Some(address) = address_of_cause(&error) {
            CALLERS.lock().put(address, caller);
        }
        Self::Postgres(error)
    }
}

fn address_of_cause(error: &tokio_postgres::Error) -> Option<usize> {
    Some(ptr::from_ref(error.source()?).addr())
}

fn name_caller(error: &tokio_postgres::Error) -> String {
    let caller = address_of_cause(error).and_then(|address| CALLERS.lock().get(&address).copied());
    caller.map(|caller| format!(", at {}:{}", caller.file(), caller.line())).unwrap_or_default()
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
        // Remove any entry left by an earlier error whose cause had the same address.
        if let Some(address) = address_of_cause(&error) {
            CALLERS.lock().pop(&address);
        }
        Self::Postgres(error)
    }
}

/// Formats an error together with its cause, because tokio-postgres itself prints only "db error".
/// The server's `DETAIL` is left out, since it quotes values from rows.
pub(crate) fn explain(error: &tokio_postgres::Error) -> String {
    match error.as_db_error() {
        Some(refusal) => {
            format!("{} (SQLSTATE {})", without_values(refusal), refusal.code().code())
        }
        None => iter::successors(error.source(), |cause| (*cause).source())
            .fold(error.to_string(), |text, cause| format!("{text}: {cause}")),
    }
}

/// Returns the server's message, with the quoted value removed if the error is of class 22 (data
/// exception). Those errors quote the offending value, which comes from a parameter or a row.
fn without_values(refusal: &DbError) -> String {
    let (message, quotes) = (refusal.message(), ['"', '«', '»']);
    match (message.split_once(quotes), message.rsplit_once(quotes)) {
        (Some((before, _)), Some((_, after))) if refusal.code().code().starts_with("22") => {
            format!("{before}\"…\"{after}")
        }
        _ => message.to_owned(),
    }
}

pub(crate) fn at_most_one(mut rows: Vec<Row>) -> Result<Option<Row>, Error> {
    if rows.len() > 1 { Err(Error::RowCount { found: rows.len() }) } else { Ok(rows.pop()) }
}

pub(crate) fn exactly_one(rows: Vec<Row>) -> Result<Row, Error> {
    at_most_one(rows)?.ok_or(Error::RowCount { found: 0 })
}
