//! Counts the spans that are lost on their way to a collector that is up, and logs them.

use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::sleep;

/// How soon a loss is logged.
const POLL: Duration = Duration::from_secs(1);
/// How long the log then stays quiet. Later losses add up.
const QUIET: Duration = Duration::from_secs(60);
/// The collector's reason is truncated to this many bytes.
const MAX_REASON_BYTES: usize = 200;

/// What has been lost since the last line in the log.
///
/// Spans are dropped inside the `tracing` subscriber, which cannot log. So a task does that later.
#[derive(Debug, Default)]
pub(super) struct Losses {
    dropped: AtomicU64,
    rejected: Mutex<Rejected>,
}

#[derive(Debug, Default)]
struct Rejected {
    count: u64,
    last_reason: String,
}

impl Losses {
    pub(super) fn count_dropped(&self) {
        self.dropped.fetch_add(1, Relaxed);
    }

    pub(super) fn count_rejected(&self, count: u64, reason: &str) {
        let mut rejected = self.rejected.lock();
        rejected.count = rejected.count.saturating_add(count);
        rejected.last_reason = reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].to_owned();
    }

    pub(super) async fn keep_logging(self: Arc<Self>) {
        loop {
            let pause = if self.log() { QUIET } else { POLL };
            sleep(pause).await;
        }
    }

    /// Logs the losses since the last call, and returns whether there were any.
    pub(super) fn log(&self) -> bool {
        let dropped = self.dropped.swap(0, Relaxed);
        if dropped > 0 {
            tracing::warn!(
                target: "igo",
                "dropped {dropped} span(s), since the queue for the collector was full. Sample fewer traces, or raise OTEL_BSP_MAX_QUEUE_SIZE"
            );
        }
        let Rejected { count, last_reason } = mem::take(&mut *self.rejected.lock());
        if count > 0 {
            tracing::warn!(target: "igo", "the collector rejected {count} span(s): {last_reason:?}");
        }
        dropped > 0 || count > 0
    }
}
