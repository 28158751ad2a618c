//! Pauses kinds of job.

use igo_core::{Result, anyhow::Context};
use serde::Serialize;

use crate::{Jobs, options::validate_name};

/// The name under which a pause of the whole queue is stored. No job can have it.
const WHOLE_QUEUE: &str = "";

/// What is paused.
#[derive(Serialize)]
pub(crate) struct Pauses {
    pub(crate) all_paused: bool,
    /// The kinds of job that are paused by name.
    pub(crate) paused: Vec<String>,
}

impl Jobs {
    /// Keeps every replica from starting jobs of this name, until they are resumed. Running jobs go
    /// on, and new ones are still enqueued. The pause is stored, so it lasts through deploys.
    pub async fn pause(&self, name: &str) -> Result {
        validate_name(name).context("that job cannot be paused")?;
        self.add_pause(name).await
    }

    /// Pauses the whole queue.
    pub async fn pause_all(&self) -> Result {
        self.add_pause(WHOLE_QUEUE).await
    }

    /// Ends the pause of the jobs of this name. A pause of the whole queue stays.
    pub async fn resume(&self, name: &str) -> Result {
        validate_name(name).context("that job cannot be resumed")?;
        self.store
            .query("delete from graphile_worker.igo_pauses where name = $1", &[&name])
            .await?;
        self.announcer.announce(1);
        Ok(())
    }

    /// Ends every pause: that of the whole queue, and those by name.
    pub async fn resume_all(&self) -> Result {
        self.store.query("delete from graphile_worker.igo_pauses", &[]).await?;
        self.announcer.announce(1);
        Ok(())
    }

    pub(crate) async fn pauses(&self) -> Result<Pauses> {
        const NAMES: &str =
            "select array(select name from graphile_worker.igo_pauses order by name)";
        let mut paused: Vec<String> = self.store.query(NAMES, &[]).await?[0].get(0);
        let all_paused = paused.iter().any(|name| name == WHOLE_QUEUE);
        paused.retain(|name| name != WHOLE_QUEUE);
        Ok(Pauses { all_paused, paused })
    }

    /// Whether any replica has registered this name, or any job has had it.
    pub(crate) async fn knows(&self, name: &str) -> Result<bool> {
        const KNOWN: &str = "select from graphile_worker._private_tasks where identifier = $1";
        Ok(!self.store.query(KNOWN, &[&name]).await?.is_empty())
    }

    async fn add_pause(&self, name: &str) -> Result {
        const ADD: &str =
            "insert into graphile_worker.igo_pauses values ($1) on conflict do nothing";
        self.store.query(ADD, &[&name]).await?;
        Ok(())
    }
}
