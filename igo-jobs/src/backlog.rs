//! Counts the jobs in the whole queue, for the gauges.

use std::{sync::Arc, time::Duration};

use igo_core::Gauge;
use igo_db::Db;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

const PERIOD: Duration = Duration::from_secs(2);
/// The pause after a count is this many times as long as the count took, within limits. A count
/// reads every job, so a long queue is counted less often.
const PAUSE_FACTOR: u32 = 50;

const COUNT: &str = "\
    select count(*) filter (where is_available and run_at <= now())::float8,
           count(*) filter (where locked_at is null and attempts >= max_attempts)::float8,
           coalesce(extract(epoch from now() - min(greatest(run_at, created_at))
               filter (where is_available and run_at <= now())), 0)::float8
    from graphile_worker._private_jobs";

/// The gauges from the latest count. They are empty before the first count and after one that
/// failed.
#[derive(Default)]
pub(crate) struct Backlog(Mutex<Vec<Gauge>>);

impl Backlog {
    pub(crate) fn gauges(&self) -> Vec<Gauge> {
        self.0.lock().clone()
    }

    /// Repeats the count periodically, until the future is dropped.
    pub(crate) async fn keep_updated(self: Arc<Self>, db: Db) {
        loop {
            let began = Instant::now();
            let counted = db.query_one(COUNT, &[]).await;
            let pause = if counted.is_ok() { PAUSE_FACTOR * began.elapsed() } else { PERIOD };
            *self.0.lock() = counted.map_or(Vec::new(), |row| {
                let oldest = "How long the oldest due job has waited.";
                vec![
                    Gauge::new("jobs_due", "Jobs that wait for a replica.", row.get(0)),
                    Gauge::new("jobs_failed", "Jobs that have no attempt left.", row.get(1)),
                    Gauge::new("jobs_oldest_due_seconds", oldest, row.get(2)),
                ]
            });
            sleep(pause.clamp(PERIOD, 30 * PERIOD)).await;
        }
    }
}
