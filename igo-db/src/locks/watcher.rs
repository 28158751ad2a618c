//! A second session, which sees what the first one waits for and who is in its way.

use std::{fmt, time::Duration};

use igo_core::{__private::PoolInternals, Result};
use tokio_postgres::{Row, types::Type};

use crate::{Db, error::explained, session::Session};

/// One row for each session that blocks the process `$1`. The server shows the state and the times
/// of another role's session only to a member of `pg_read_all_stats`. Autovacuum has no role.
const BLOCKERS: &str = "
    SELECT blocker.pid, activity.application_name, activity.state,
        extract(epoch FROM clock_timestamp() - activity.xact_start)::float8 AS age,
        blocker.pid <> 0 AND activity.pid IS NOT NULL AND activity.usesysid IS NULL AS is_autovacuum,
        awaited.relation::regclass::text AS relation,
        (SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class
            WHERE oid = awaited.relation AND relkind IN ('r', 'p')
                AND has_table_privilege(oid, 'UPDATE, DELETE, TRUNCATE')) AS lockable,
        (SELECT setting::int8 FROM pg_settings WHERE name = 'deadlock_timeout') AS deadlock_timeout
    FROM pg_locks AS awaited
    CROSS JOIN LATERAL (SELECT DISTINCT unnest(pg_blocking_pids(awaited.pid)) AS pid) AS blocker
    LEFT JOIN pg_stat_activity AS activity ON activity.pid = blocker.pid
    WHERE awaited.pid = $1 AND NOT awaited.granted
        AND EXISTS (SELECT FROM pg_stat_activity WHERE pid = $1 AND wait_event_type = 'Lock')
    ORDER BY activity.xact_start";

pub(super) struct Watcher {
    db: Db,
    /// It is opened when it is first needed, and does not count against the pool's size.
    session: Option<Session>,
}

/// A wait for a lock, at one moment.
pub(super) struct Wait {
    /// The table or index, unless the wait is for a row or for a transaction to end.
    relation: Option<String>,
    /// The table's quoted name, if this role could name it in `LOCK TABLE`.
    pub(super) lockable: Option<String>,
    pub(super) blockers: Vec<Blocker>,
    pub(super) deadlock_timeout: Duration,
}

/// A session that is in the way. Its statement is left out, since it may hold values.
pub(super) struct Blocker {
    pid: i32,
    application: Option<String>,
    state: Option<String>,
    transaction_age: Option<f64>,
    pub(super) is_autovacuum: bool,
}

impl Watcher {
    pub(super) fn new(db: &Db) -> Self {
        Self { db: db.clone(), session: None }
    }

    pub(super) async fn connect(&mut self) -> Result<&Session> {
        self.session.take_if(|session| session.client.is_closed());
        if self.session.is_none() {
            self.session = Some(Box::pin(self.db.pool.manager().open(None)).await?);
        }
        Ok(self.session.as_ref().expect("opened just above"))
    }

    /// Returns what the server process `backend` is waiting for, if that is a lock.
    pub(super) async fn look_at(&mut self, backend: i32) -> Result<Option<Wait>> {
        let client = &self.connect().await?.client;
        let rows = client.query_typed(BLOCKERS, &[(&backend, Type::INT4)]).await;
        let rows = rows.map_err(explained)?;
        let Some(first) = rows.first() else { return Ok(None) };
        let deadlock_timeout: i64 = first.get("deadlock_timeout");
        Ok(Some(Wait {
            relation: first.get("relation"),
            lockable: first.get("lockable"),
            blockers: rows.iter().map(Blocker::from_row).collect(),
            deadlock_timeout: Duration::from_millis(deadlock_timeout.unsigned_abs()),
        }))
    }
}

impl Blocker {
    fn from_row(row: &Row) -> Self {
        Self {
            pid: row.get("pid"),
            application: row.get("application_name"),
            state: row.get("state"),
            transaction_age: row.get("age"),
            is_autovacuum: row.get("is_autovacuum"),
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.relation {
            Some(relation) => write!(f, "a lock on {relation}")?,
            None => f.write_str("another transaction to end")?,
        }
        let blockers: Vec<_> = self.blockers.iter().map(Blocker::to_string).collect();
        write!(f, ", behind {}", blockers.join(" and "))
    }
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.pid == 0 {
            return f.write_str("a prepared transaction (see pg_prepared_xacts)");
        }
        write!(f, "process {} (", self.pid)?;
        match self.application.as_deref() {
            _ if self.is_autovacuum => f.write_str("autovacuum")?,
            None | Some("") => f.write_str("no application name")?,
            Some(application) => write!(f, "application {application:?}")?,
        }
        match &self.state {
            Some(state) => write!(f, ", {state}")?,
            None => f.write_str(", whose state only a member of pg_read_all_stats may see")?,
        }
        if let Some(seconds) = self.transaction_age {
            write!(f, ", in a transaction for {seconds:.1}s")?;
        }
        f.write_str(")")
    }
}
