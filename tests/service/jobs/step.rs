//! The jobs that the tests in this process enqueue.

use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use igo_core::{
    Result,
    anyhow::{Context, anyhow, bail},
};
use igo_db::Db;
use igo_jobs::{DoNotRetry, Job, JobContext, Options};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

/// A job that does what the test asks. Each attempt first marks its name and its number.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Step {
    pub(super) name: String,
    act: Act,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Act {
    Succeed,
    Fail,
    Panic,
    GiveUp,
    /// Fails with an error that panics when it is shown.
    FailUnspeakably,
    /// Snoozes for an hour.
    Snooze,
    /// Waits until the test releases it, and then resumes as a step that succeeds.
    HoldAndResume,
    /// Waits until the test releases it.
    Hold,
    /// Waits for the drain, and then resumes as a step that succeeds.
    SaveAtStop,
    /// Like `Hold`, but it blocks its thread.
    Block,
}

pub(super) fn step(name: &str, act: Act) -> Step {
    Step { name: name.into(), act }
}

/// What the replicas of one test share.
#[derive(Clone)]
pub(super) struct Stage {
    pub(super) marks: Arc<Mutex<Vec<String>>>,
    /// One permit for each held step that may end.
    pub(super) released: Arc<Semaphore>,
    /// The replica's own pool.
    pub(super) db: Option<Db>,
}

impl Stage {
    pub(super) fn mark(&self, name: &str, cx: &JobContext) {
        self.marks.lock().unwrap().push(format!("{name} {}", cx.attempt()));
    }

    pub(super) async fn wait_for_release(&self) -> Result {
        self.released.acquire().await?.forget();
        Ok(())
    }
}

#[derive(Debug)]
struct Unspeakable;

impl fmt::Display for Unspeakable {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        panic!("it cannot be told")
    }
}

impl std::error::Error for Unspeakable {}

impl Job for Step {
    const NAME: &str = "step";
    type State = Stage;

    async fn run(self, stage: Stage, cx: JobContext) -> Result {
        stage.mark(&self.name, &cx);
        match self.act {
            Act::Succeed => Ok(()),
            Act::Fail => bail!("it went\0 wrong"),
            Act::Panic => panic!("it went very wrong"),
            Act::GiveUp => Err(anyhow!("no such user")).context(DoNotRetry).context("in a step"),
            Act::FailUnspeakably => Err(Unspeakable.into()),
            Act::Snooze => cx.snooze(Duration::from_secs(3600)),
            Act::HoldAndResume => {
                stage.wait_for_release().await?;
                cx.resume_with(step("rest", Act::Succeed))
            }
            Act::Hold => stage.wait_for_release().await,
            Act::SaveAtStop => {
                assert_eq!(cx.deadline(), None);
                // An operator's cancel also requests the stop.
                cx.stop().requested().await;
                while cx.deadline().is_none() {
                    tokio::task::yield_now().await;
                }
                cx.resume_with(step("rest", Act::Succeed))
            }
            Act::Block => {
                // Another thread has to take over this one's duties, as after any task that blocks.
                tokio::task::block_in_place(|| {
                    while stage.released.try_acquire().is_err() {
                        std::thread::sleep(Duration::from_millis(5));
                    }
                });
                Ok(())
            }
        }
    }
}

/// A job that has options of its own.
#[derive(Serialize, Deserialize)]
pub(super) struct Urgent;

impl Job for Urgent {
    const NAME: &str = "urgent";
    type State = Stage;

    async fn run(self, _: Stage, _: JobContext) -> Result {
        Ok(())
    }

    fn options(&self) -> Options {
        Options::new().priority(-5).max_attempts(2)
    }
}
