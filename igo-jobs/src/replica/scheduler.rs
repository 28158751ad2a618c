//! Enqueues the cron jobs. It goes by the database's clock alone, so a replica's own may be wrong.

use std::{iter::successors, sync::Arc, time::Duration};

use futures_util::future::join_all;
use igo_core::Result;
use tokio::time::{Instant, sleep_until};

use super::{health::Duty, shared::Replica};
use crate::{cron::CronLine, store::Store};

/// A line is looked at this often even if nothing is due, in case a clock has jumped.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// Runs until the drain.
pub(super) async fn run(replica: Arc<Replica>) {
    let lines = replica.runner.cron_lines.iter().enumerate();
    let all = join_all(lines.map(|(index, line)| keep_up(&replica, Duty::Cron(index), line)));
    replica.runner.stop.or(all).await;
}

async fn keep_up(replica: &Replica, duty: Duty, line: &CronLine) {
    loop {
        let next_look = replica.health.track(duty, catch_up(&replica.store, line)).await;
        sleep_until(next_look.unwrap_or_else(|| Instant::now() + PAUSE_AFTER_FAILURE)).await;
    }
}

/// Enqueues the times of the last hour that no replica has enqueued. Returns when to look again.
async fn catch_up(store: &Store, line: &CronLine) -> Result<Instant> {
    let name = &line.name;
    let position = store.cron_position(name).await?;
    let read_at = Instant::now();
    if position.is_ahead {
        let times = successors(Some(position.now), |time| line.schedule.first_after(*time));
        let soon: Vec<_> = times.skip(1).take(2).collect();
        store.reset_cron_line(name, &soon).await?;
        tracing::warn!(
            target: "igo",
            "the cron line {:?} had a time in the future, and is set back. Some clock is wrong",
            name.identifier
        );
        return Ok(read_at);
    }

    let mut next = line.schedule.first_after(position.since);
    while let Some(time) = next.filter(|time| *time <= position.now) {
        if store.fire(name, time, &line.job_for(time, Some(time))?).await? {
            store.announce(1).await?;
        }
        next = line.schedule.first_after(time);
    }
    store.note_cron_checked(name, position.now).await?;

    let until_next = next.and_then(|time| time.duration_since(position.now).ok());
    Ok(read_at + until_next.map_or(LONGEST_PAUSE, |wait| wait.min(LONGEST_PAUSE)))
}
