//! One attempt at a change of the schema, and the statements that limit its waits.

use std::{
    panic::Location,
    sync::{
        Arc,
        atomic::{AtomicI32, Ordering},
    },
    time::Duration,
};

use crate::{Db, Error, Transaction, session::STOP_ON_DISCONNECT};

/// How one attempt waits for its locks.
#[derive(Debug, Clone)]
pub struct Attempt {
    /// Zero is no limit.
    pub(super) lock_timeout: Duration,
    pub(super) vacuumed: Option<Vacuumed>,
    /// The server process that makes the attempt, for the watcher.
    pub(super) backend: Arc<AtomicI32>,
}

/// The tables on which autovacuum has blocked an earlier attempt.
#[derive(Debug, Clone)]
pub(super) struct Vacuumed {
    /// Their names, quoted by the server.
    pub(super) tables: Vec<String>,
    /// How long it takes until autovacuum yields.
    pub(super) wait: Duration,
}

impl Attempt {
    /// Begins a transaction that waits for locks only as long as this attempt may.
    #[track_caller]
    pub fn begin(&self, db: &Db) -> impl Future<Output = Result<Transaction, Error>> + Send {
        let caller = Location::caller();
        let transaction = db.transaction();
        async move {
            let mut transaction = transaction.await?;
            self.runs_in(transaction.query_one("SELECT pg_backend_pid()", &[]).await?.get(0));
            transaction.execute(STOP_ON_DISCONNECT, &[]).await?;
            if let Some(limit) = self.lock_timeout() {
                transaction.command("SET", &self.opening(&limit), caller).await?;
            }
            Ok(transaction)
        }
    }

    pub(crate) fn runs_in(&self, backend: i32) {
        self.backend.store(backend, Ordering::Relaxed);
    }

    /// The value for the server's `lock_timeout`, or `None` if igo leaves that alone.
    pub(crate) fn lock_timeout(&self) -> Option<String> {
        if self.lock_timeout.is_zero() { None } else { Some(as_setting(self.lock_timeout)) }
    }

    pub(crate) fn has_met_autovacuum(&self) -> bool {
        self.vacuumed.is_some()
    }

    /// The statements that follow `BEGIN`, after which `lock_timeout` is `limit`.
    ///
    /// Autovacuum yields only to a session that has waited for `deadlock_timeout`, which is too long
    /// to wait for a lock that stops the service. So these first wait for the lock that autovacuum
    /// itself holds, which holds up no reader or writer, and keeps autovacuum away until the commit.
    pub(crate) fn opening(&self, limit: &str) -> String {
        let mut sql = String::new();
        if let Some(Vacuumed { tables, wait }) = &self.vacuumed {
            sql += &format!("SET LOCAL lock_timeout = '{}'; ", as_setting(*wait));
            for table in tables {
                sql += &format!("LOCK TABLE ONLY {table} IN SHARE UPDATE EXCLUSIVE MODE; ");
            }
        }
        sql + &format!("SET LOCAL lock_timeout = '{limit}'")
    }
}

/// The server takes whole milliseconds that fit an `i32`, and zero would turn the limit off.
fn as_setting(duration: Duration) -> String {
    format!("{}ms", duration.as_millis().clamp(1, i32::MAX as u128))
}
