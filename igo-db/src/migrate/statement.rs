//! Sends one of a file's statements, and knows how one that stands by itself must be sent.

use std::pin::pin;

use bytes::Bytes;
use futures_util::SinkExt;
use tokio_postgres::{Client, Error, error::SqlState};

use crate::sql::Statement;

/// Resets the session state that a file may have changed, but keeps the migration lock.
pub(super) const RESET: &str = "RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL; CLOSE ALL; \
                                UNLISTEN *; DEALLOCATE ALL; DISCARD TEMP; DISCARD SEQUENCES";

/// The commands that PostgreSQL always refuses inside a transaction, besides those that use
/// `concurrently`.
const NEVER_IN_TRANSACTION: [&str; 12] = [
    "vacuum",
    "create database",
    "drop database",
    "alter system",
    "discard all",
    "create tablespace",
    "drop tablespace",
    "reindex database",
    "reindex schema",
    "reindex system",
    "commit prepared",
    "rollback prepared",
];

/// How a statement that is outside of any `BEGIN` is run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Way {
    /// In a transaction of its own, like nearly all.
    InTransaction,
    /// Outside of any, as `VACUUM` must be. It does no harm to run it again.
    Bare,
    /// With `concurrently`. It waits for older transactions without holding up anybody, and would
    /// leave an invalid index if that wait were cut short.
    Concurrently,
    /// A `DO` or `CALL` that commits part-way, and so must not be run again.
    SelfCommitting,
}

impl Way {
    /// The way to try first.
    pub(super) fn of(statement: &Statement<'_>) -> Self {
        let is_concurrent = statement.has("concurrently") || statement.has_option("concurrently");
        if is_concurrent && !statement.begins_with("refresh") {
            Self::Concurrently
        } else if statement.begins_with_any(&NEVER_IN_TRANSACTION) {
            Self::Bare
        } else {
            Self::InTransaction
        }
    }

    /// The way to try next, if `error` is the server's refusal of this one.
    pub(super) fn after(self, error: &Error) -> Option<Self> {
        match (self, error.code()?) {
            (Self::InTransaction, &SqlState::ACTIVE_SQL_TRANSACTION) => Some(Self::Bare),
            (Self::InTransaction, &SqlState::INVALID_TRANSACTION_TERMINATION) => {
                Some(Self::SelfCommitting)
            }
            _ => None,
        }
    }
}

pub(super) async fn send(client: &Client, statement: &Statement<'_>) -> Result<(), Error> {
    let Some(rows) = statement.data else { return client.batch_execute(statement.text).await };
    let mut copy = pin!(client.copy_in(statement.text).await?);
    for chunk in rows.as_bytes().chunks(1 << 16) {
        copy.send(Bytes::copy_from_slice(chunk)).await?;
    }
    copy.finish().await?;
    Ok(())
}
