//! A job that writes to the database, and saves its progress.

use std::time::Duration;

use igo_core::{
    Result,
    anyhow::{Context, bail},
};
use igo_jobs::{Job, JobContext};
use serde::{Deserialize, Serialize};

use super::{queue::Replica, step::Stage};

/// For each number up to `to`, it inserts the number into the table `tally`, marks it, and waits
/// until the test releases it before it saves.
#[derive(Serialize, Deserialize)]
pub(super) struct Tally {
    pub(super) counted: i32,
    to: i32,
    way: Way,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Way {
    Checkpoint,
    /// It goes on after a checkpoint's error.
    CheckpointCarelessly,
    /// It commits, and then saves its progress.
    SaveProgress,
    /// It ends at its first number.
    Complete,
    CompleteAndFail,
}

impl Job for Tally {
    const NAME: &str = "Tally.up";
    type State = Stage;

    async fn run(mut self, stage: Stage, cx: JobContext) -> Result {
        let db = stage.db.as_ref().context("the stage has no database")?;
        while self.counted < self.to {
            self.counted += 1;
            let mut tx = db.transaction().await?;
            tx.execute("insert into tally values ($1)", &[&self.counted]).await?;
            stage.mark(&format!("tally {}", self.counted), &cx);
            stage.wait_for_release().await?;
            match self.way {
                Way::Checkpoint => cx.checkpoint(tx, &self).await?,
                Way::CheckpointCarelessly => drop(cx.checkpoint(tx, &self).await),
                Way::SaveProgress => {
                    tx.commit().await?;
                    cx.save_progress(&self).await?;
                }
                Way::Complete => return cx.complete(tx).await,
                Way::CompleteAndFail => {
                    cx.complete(tx).await?;
                    bail!("too late");
                }
            }
        }
        Ok(())
    }

    fn wait_before_retry(attempt: u16) -> Duration {
        Duration::from_secs(1000) * u32::from(attempt)
    }
}

impl Tally {
    pub(super) fn to(to: i32, way: Way) -> Self {
        Self { counted: 0, to, way }
    }
}

impl Replica {
    /// Enqueues a [`Tally`].
    #[track_caller]
    pub(super) fn tally(&self, to: i32, way: Way) -> i64 {
        self.tally_with(to, way, igo_jobs::Options::new())
    }

    #[track_caller]
    pub(super) fn tally_with(&self, to: i32, way: Way, options: igo_jobs::Options) -> i64 {
        let db = &self.state.db;
        self.run(db.execute("create table if not exists tally (n int)", &[])).unwrap();
        self.run(self.state.jobs.enqueue_with(db, Tally::to(to, way), options)).unwrap()
    }
}
