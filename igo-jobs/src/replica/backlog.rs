//! Counts the jobs in the whole queue, for the gauges.

use std::{sync::Arc, time::Duration};

use igo_core::Gauge;
use igo_db::Row;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::shared::Replica;
use crate::store::SCAN_TIME_LIMIT;

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The pause after a count is this many times as long as the count took, within limits. A count
/// reads every job, so a long queue is counted less often.
const PAUSE_FACTOR: u32 = 50;

const COUNT: &str = "\
    select count(*) filter (where is_available and run_at <= now())::float8,
           count(*) filter (where locked_at is null and attempts >= max_attempts)::float8,
           coalesce(extract(epoch from now() - min(greatest(run_at, created_at))
               filter (where is_available and run_at <= now())), 0)::float8,
           coalesce(max((flags ->> 'igo_hand_backs')::int)
               filter (where is_available or locked_at is not null), 0)::float8
    from graphile_worker._private_jobs";

#[derive(Default)]
pub(super) struct Backlog {
    /// The gauges from the latest count. They are empty before the first count and after one that
    /// failed.
    latest: Mutex<Vec<Gauge>>,
}

impl Backlog {
    pub(super) fn gauges(&self) -> Vec<Gauge> {
        self.latest.lock().clone()
    }

    /// Repeats the count periodically, until the future is dropped.
    pub(super) async fn keep_updated(self: Arc<Self>, replica: Arc<Replica>) {
        loop {
            let began = Instant::now();
            let pause = match replica.store.query_within(SCAN_TIME_LIMIT, COUNT, &[]).await {
                Ok(rows) => {
                    *self.latest.lock() = gauges_from(&rows[0]);
                    (PAUSE_FACTOR * began.elapsed()).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
                }
                Err(_) => {
                    self.latest.lock().clear();
                    SHORTEST_PAUSE
                }
            };
            sleep(pause).await;
        }
    }
}

fn gauges_from(counts: &Row) -> Vec<Gauge> {
    vec![
        Gauge::new("jobs_due", "Jobs that wait for a replica.", counts.get(0)),
        Gauge::new("jobs_failed", "Jobs that have no attempt left.", counts.get(1)),
        Gauge::new(
            "jobs_oldest_due_seconds",
            "How long the oldest due job has waited.",
            counts.get(2),
        ),
        Gauge::new(
            "jobs_most_hand_backs",
            "How often in a row any one job has been handed back without progress.",
            counts.get(3),
        ),
    ]
}
