//! Paces the walk through the serial queues, which finds those behind a busy queue's backlog.
//!
//! Each claim walks a little further. If very many queues have only scheduled or failed jobs, most of
//! those claims find nothing, so the walk rests after such a lap.

use std::time::Duration;

use tokio::time::Instant;

/// The rest is this many times as long as the lap's fruitless claims took.
const REST_FACTOR: u32 = 3;
/// No queue's id is higher, so a claim that begins here walks nowhere.
const END: i32 = i32::MAX;

#[derive(Default)]
pub(super) struct Walk {
    /// The id of the last queue that this lap has passed.
    position: Option<i32>,
    fruitless: Duration,
    rests_until: Option<Instant>,
}

impl Walk {
    /// The id after which the next claim should walk, unless it begins a lap.
    pub(super) fn position(&self) -> Option<i32> {
        if self.rests_until.is_some_and(|end| Instant::now() < end) {
            Some(END)
        } else {
            self.position
        }
    }

    /// Notes where a claim has walked to, and how long it took if it found no job.
    pub(super) fn advance(&mut self, walked_to: Option<i32>, fruitless: Duration) {
        self.position = walked_to;
        if walked_to.is_some() {
            self.fruitless += fruitless;
        } else if !self.fruitless.is_zero() {
            self.rests_until = Some(Instant::now() + REST_FACTOR * self.fruitless);
            self.fruitless = Duration::ZERO;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn a_fruitless_lap_is_followed_by_a_rest() {
        let mut walk = Walk::default();
        walk.advance(Some(40), SECOND);
        assert_eq!(walk.position(), Some(40));
        walk.advance(None, SECOND);
        walk.advance(None, SECOND);
        assert_eq!(walk.position(), Some(END));
        tokio::time::advance(3 * SECOND).await;
        assert_eq!(walk.position(), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_lap_of_one_claim_needs_no_rest() {
        let mut walk = Walk::default();
        walk.advance(None, SECOND);
        assert_eq!(walk.position(), None);
    }
}
