//! The loop around a change of the schema: watch it, give way, and try again.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    fmt::{self, Display},
    sync::{
        Arc,
        atomic::{AtomicI32, Ordering},
    },
    time::Duration,
};

use igo_core::{__private::PoolInternals, Result, anyhow::bail};
use tokio::time::{Instant, sleep};
use tokio_postgres::error::SqlState;

use super::{
    attempt::{Attempt, Vacuumed},
    watcher::{Wait, Watcher},
};
use crate::{Db, settings::Settings};

/// The longest time between two looks at what a statement is waiting for.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// A wait that does not give way is logged once it has lasted this long.
const LONG_WAIT: Duration = Duration::from_secs(1);
const LOG_INTERVAL: Duration = Duration::from_secs(10);
/// How much longer than `deadlock_timeout` autovacuum may take to yield.
const TIME_TO_YIELD: Duration = Duration::from_millis(250);
/// A pause is two to four times as long as the wait before it.
const PAUSE_FACTORS: [u32; 3] = [2, 3, 4];

/// Makes a change of the schema wait for its locks by the rules of `migrate_lock_timeout` and
/// `migrate_lock_wait`, and logs who is in its way.
///
/// For each try, run the change as its [`attempt`](Self::attempt) says and inside
/// [`watch`](Self::watch). If it fails with an error that is [retried](Self::is_retried), roll it
/// back and call [`give_way`](Self::give_way).
pub struct LockRetries {
    label: String,
    settings: Settings,
    watcher: Watcher,
    backend: Arc<AtomicI32>,
    progress: Progress,
}

/// What has happened to the current change.
#[derive(Default)]
struct Progress {
    failed_attempts: usize,
    first_failure: Option<Instant>,
    /// The latest wait that the watcher has seen.
    wait: Option<Wait>,
    /// For how long it has seen the latest statement wait.
    waited: Duration,
    vacuumed_tables: BTreeSet<String>,
    last_logged: Option<Instant>,
}

impl LockRetries {
    /// Takes the settings of `db`. It connects only if a statement is slow.
    pub fn new(db: &Db) -> Self {
        Self {
            label: db.label().to_owned(),
            settings: db.pool.manager().settings.clone(),
            watcher: Watcher::new(db),
            backend: Arc::default(),
            progress: Progress::default(),
        }
    }

    /// Returns how the next attempt must wait.
    pub fn attempt(&self) -> Attempt {
        let mut attempt = Attempt {
            lock_timeout: self.lock_timeout(),
            vacuumed: None,
            backend: self.backend.clone(),
        };
        let Some(wait) = &self.progress.wait else { return attempt };
        let until_autovacuum_yields = wait.deadlock_timeout + TIME_TO_YIELD;
        if !self.progress.vacuumed_tables.is_empty() {
            let tables = self.progress.vacuumed_tables.iter().cloned().collect();
            attempt.vacuumed = Some(Vacuumed { tables, wait: until_autovacuum_yields });
        }
        // `LOCK TABLE` cannot name a materialized view or a TOAST table. The only way past
        // autovacuum is then to wait for the statement's own lock until it yields.
        if wait.lockable.is_none() && wait.blockers.iter().all(|blocker| blocker.is_autovacuum) {
            attempt.lock_timeout = attempt.lock_timeout.max(until_autovacuum_yields);
        }
        attempt
    }

    /// Runs `work`, and meanwhile looks at what it waits for. `place` says what the work is.
    pub async fn watch<T>(
        &mut self,
        place: &(impl Display + Sync),
        work: impl Future<Output = T>,
    ) -> T {
        self.progress.waited = Duration::ZERO;
        tokio::select! {
            biased;
            output = work => output,
            never = self.keep_looking(place) => match never {},
        }
    }

    /// Whether an attempt that has failed with this SQLSTATE should be made again.
    pub fn is_retried(&self, code: &str) -> bool {
        let about_locks = [SqlState::LOCK_NOT_AVAILABLE, SqlState::T_R_DEADLOCK_DETECTED];
        !self.lock_timeout().is_zero() && about_locks.iter().any(|state| state.code() == code)
    }

    /// Pauses, so that the queries which the last attempt has held up can run.
    ///
    /// # Errors
    ///
    /// Fails once the attempts have gone on for `migrate_lock_wait`, and names who was in the way.
    pub async fn give_way(&mut self, place: &(impl Display + Sync)) -> Result {
        let first_failure = *self.progress.first_failure.get_or_insert_with(Instant::now);
        let limit = self.settings.queries.migrate_lock_wait;
        if !limit.is_zero() && first_failure.elapsed() >= limit {
            bail!(
                "gave up after {} attempts and {limit:?} ({}) of waiting for {}. Run it again once \
                 that has ended, or end it with pg_terminate_backend",
                self.progress.failed_attempts + 1,
                self.settings.key("migrate_lock_wait"),
                self.awaited(),
            );
        }
        self.note_autovacuum();

        let factor = PAUSE_FACTORS[self.progress.failed_attempts.min(PAUSE_FACTORS.len() - 1)];
        let pause = sleep(factor * self.lock_timeout().max(self.progress.waited));
        self.progress.failed_attempts += 1;
        // The first attempt may have ended before the watcher had connected. The second then tells
        // more, and is worth the one line that the log gets for now.
        if self.progress.wait.is_some() || self.progress.failed_attempts > 1 {
            self.log_calmly(place, "It gives way to the service's queries, and keeps trying");
        }
        if let Err(error) = self.watcher.connect().await {
            tracing::debug!(target: "igo", "cannot see who blocks {place}: {error:#}");
        }
        pause.await;
        Ok(())
    }

    /// Forgets the change that has just succeeded.
    pub(crate) fn start_over(&mut self) {
        self.progress = Progress::default();
    }

    fn lock_timeout(&self) -> Duration {
        self.settings.queries.migrate_lock_timeout
    }

    async fn keep_looking(&mut self, place: &(impl Display + Sync)) -> Infallible {
        let interval = match self.lock_timeout() {
            Duration::ZERO => LOOK_INTERVAL,
            timeout => LOOK_INTERVAL.min(timeout / 4),
        };
        let mut last_seen_running = Instant::now();
        loop {
            sleep(interval).await;
            match self.watcher.look_at(self.backend.load(Ordering::Relaxed)).await {
                Ok(Some(wait)) => {
                    self.progress.wait = Some(wait);
                    self.progress.waited = last_seen_running.elapsed();
                    if self.progress.waited >= LONG_WAIT {
                        self.log_calmly(place, "It goes on waiting");
                    }
                }
                Ok(None) => last_seen_running = Instant::now(),
                // The change does not depend on the watcher, which must not flood a full server.
                Err(_) => sleep(LONG_WAIT).await,
            }
        }
    }

    fn note_autovacuum(&mut self) {
        if let Some(Wait { lockable: Some(table), blockers, .. }) = &self.progress.wait
            && blockers.iter().any(|blocker| blocker.is_autovacuum)
        {
            self.progress.vacuumed_tables.insert(table.clone());
        }
    }

    fn log_calmly(&mut self, place: &impl Display, next: &str) {
        if self.progress.last_logged.is_some_and(|at| at.elapsed() < LOG_INTERVAL) {
            return;
        }
        self.progress.last_logged = Some(Instant::now());
        let awaited = self.awaited();
        tracing::warn!(target: "igo", "{}: {place} is waiting for {awaited}. {next}", self.label);
    }

    fn awaited(&self) -> String {
        match &self.progress.wait {
            Some(wait) => wait.to_string(),
            None => "a lock whose holder igo could not see".to_owned(),
        }
    }
}

impl fmt::Debug for LockRetries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LockRetries").field(&self.label).finish()
    }
}
