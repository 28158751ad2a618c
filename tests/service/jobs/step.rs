//! The jobs that the tests in this process enqueue.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use igo_core::{
    Result,
    anyhow::{Context, anyhow, bail},
};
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
}

impl Job for Step {
    const NAME: &str = "step";
    type State = Stage;

    async fn run(self, stage: Stage, cx: JobContext) -> Result {
        stage.marks.lock().unwrap().push(format!("{} {}", self.name, cx.attempt()));
        match self.act {
            Act::Succeed => Ok(()),
            Act::Fail => bail!("it went\0 wrong"),
            Act::Panic => panic!("it went very wrong"),
            Act::GiveUp => Err(anyhow!("no such user")).context(DoNotRetry).context("in a step"),
            Act::Hold => {
                stage.released.acquire().await?.forget();
                Ok(())
            }
            Act::SaveAtStop => {
                assert_eq!(cx.deadline(), None);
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
