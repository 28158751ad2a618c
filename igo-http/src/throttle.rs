//! Limits how often a client can make the server write a line that is visible by default.

use std::{mem, num::NonZeroU64, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

const WINDOW: Duration = Duration::from_secs(10);

/// One server's throttles. Each kind of line has its own, so that a flood of one hides no other.
pub(crate) struct Throttles {
    pub(crate) failed_response: Throttle,
    pub(crate) dropped_client: Throttle,
    pub(crate) dropped_handler: Throttle,
    pub(crate) refusal: Throttle,
    pub(crate) stream_limit: Throttle,
    pub(crate) eviction: Throttle,
}

impl Default for Throttles {
    fn default() -> Self {
        Self {
            // These name a request, so a few of them say more than one.
            failed_response: Throttle::new(10),
            dropped_client: Throttle::new(10),
            dropped_handler: Throttle::new(10),
            refusal: Throttle::new(1),
            stream_limit: Throttle::new(1),
            eviction: Throttle::new(1),
        }
    }
}

/// Lets a number of lines through in each [`WINDOW`].
pub(crate) struct Throttle {
    lines_per_window: u32,
    window: Mutex<Window>,
}

struct Window {
    ends: Instant,
    lines_left: u32,
    /// How many lines have been held back since the last one that was let through.
    suppressed: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Show { suppressed: Option<NonZeroU64> },
    Suppress,
}

impl Throttle {
    fn new(lines_per_window: u32) -> Self {
        let window = Window { ends: Instant::now(), lines_left: 0, suppressed: 0 };
        Self { lines_per_window, window: Mutex::new(window) }
    }

    /// Counts one line, and decides whether it is shown.
    pub(crate) fn judge(&self) -> Verdict {
        let now = Instant::now();
        let mut window = self.window.lock();
        if now >= window.ends {
            window.ends = now + WINDOW;
            window.lines_left = self.lines_per_window;
        }
        if window.lines_left == 0 {
            window.suppressed += 1;
            return Verdict::Suppress;
        }
        window.lines_left -= 1;
        Verdict::Show { suppressed: NonZeroU64::new(mem::take(&mut window.suppressed)) }
    }
}

/// Logs a line with the `tracing` macro that is named, or with `debug!` if the throttle holds it
/// back.
macro_rules! throttled {
    ($throttle:expr, $level:ident!($($line:tt)+)) => {
        match $throttle.judge() {
            $crate::throttle::Verdict::Show { suppressed } => {
                tracing::$level!(target: "igo", suppressed, $($line)+);
            }
            $crate::throttle::Verdict::Suppress => tracing::debug!(target: "igo", $($line)+),
        }
    };
}
pub(crate) use throttled;

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_first_line_of_a_window_says_how_many_were_held_back() {
        let throttle = Throttle::new(2);
        for _ in 0..2 {
            assert_eq!(throttle.judge(), Verdict::Show { suppressed: None });
        }
        for _ in 0..3 {
            tokio::time::advance(WINDOW / 4).await;
            assert_eq!(throttle.judge(), Verdict::Suppress);
        }
        tokio::time::advance(WINDOW / 4).await;
        assert_eq!(throttle.judge(), Verdict::Show { suppressed: NonZeroU64::new(3) });
        assert_eq!(throttle.judge(), Verdict::Show { suppressed: None });
        assert_eq!(throttle.judge(), Verdict::Suppress);
    }
}
