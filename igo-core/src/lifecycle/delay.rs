//! The delay: how long the app serves on after the signal, which may follow the traffic.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// After this long without a request on a new connection, the load balancer counts as done.
const QUIET: Duration = Duration::from_secs(2);

/// Its end only moves forward, and never once it has passed. So every thread can work it out for
/// itself, and the ceiling needs no word from the sequence.
#[derive(Debug)]
pub(crate) struct Delay {
    began: Instant,
    pub(crate) shortest: Duration,
    pub(crate) longest: Duration,
    /// How long after the beginning the latest request came.
    last_request: Mutex<Option<Duration>>,
}

impl Delay {
    pub(super) fn begin(shortest: Duration, longest: Duration) -> Self {
        Self { began: Instant::now(), shortest, longest, last_request: Mutex::new(None) }
    }

    /// Records that a new connection has brought a request. Does nothing once the delay is over.
    pub(crate) fn record_request(&self) {
        let mut last_request = self.last_request.lock();
        let elapsed = self.began.elapsed();
        if elapsed < self.length(*last_request) {
            *last_request = Some(elapsed);
        }
    }

    /// When it ends, unless another request comes before that.
    pub(crate) fn end(&self) -> Instant {
        self.began + self.length(*self.last_request.lock())
    }

    pub(crate) async fn ended(&self) {
        // The clock is read first. If the end is not after that time, no request can move it.
        while Instant::now() < self.end() {
            sleep_until(self.end()).await;
        }
    }

    /// Returns the delay's length if requests were still arriving at its end. In a short delay only
    /// those of its second half count, since the first ones were on their way at the signal.
    pub(crate) fn length_if_too_short(&self) -> Option<Duration> {
        let last_request = (*self.last_request.lock())?;
        let length = self.length(Some(last_request));
        (length - last_request < QUIET.min(length / 2)).then_some(length)
    }

    fn length(&self, last_request: Option<Duration>) -> Duration {
        (last_request.unwrap_or_default() + QUIET).clamp(self.shortest, self.longest)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    /// Returns the delay's length in milliseconds, and whether it was too short.
    async fn outcome(shortest: u64, longest: u64, requests: &[u64]) -> (u128, bool) {
        let delay = Delay::begin(Duration::from_millis(shortest), Duration::from_millis(longest));
        for at in requests {
            sleep_until(delay.began + Duration::from_millis(*at)).await;
            delay.record_request();
        }
        delay.ended().await;
        let end = delay.end();
        sleep(QUIET / 2).await;
        delay.record_request();
        assert_eq!(delay.end(), end, "a request has moved an end that had passed");
        ((end - delay.began).as_millis(), delay.length_if_too_short().is_some())
    }

    #[tokio::test(start_paused = true)]
    async fn a_fixed_delay_only_notices_the_traffic() {
        assert_eq!(outcome(0, 0, &[0]).await, (0, false));
        assert_eq!(outcome(5000, 5000, &[1000, 2900]).await, (5000, false));
        assert_eq!(outcome(5000, 5000, &[3100]).await, (5000, true));
        assert_eq!(outcome(1000, 1000, &[100]).await, (1000, false));
        assert_eq!(outcome(1000, 1000, &[600]).await, (1000, true));
    }

    #[tokio::test(start_paused = true)]
    async fn a_delay_with_a_maximum_lasts_until_the_traffic_has_paused() {
        assert_eq!(outcome(5000, 9000, &[]).await, (5000, false));
        assert_eq!(outcome(0, 9000, &[]).await, (2000, false));
        assert_eq!(outcome(5000, 9000, &[4000, 5500]).await, (7500, false));
        assert_eq!(outcome(5000, 9000, &[4000, 6001]).await, (6000, false));
        assert_eq!(outcome(5000, 9000, &[4000, 5900, 7800]).await, (9000, true));
    }
}
