//! The Kubernetes Job that applies the migrations, which only a project with a database has.

use std::fs;

use anyhow::Result;
use igo_project::{Feature, Project};

use super::template::Template;
use crate::say;

pub(crate) const MIGRATION_JOB: &str = "deploy/migrate.yaml";

/// Adds the Job if `db` is on. If `db` is off, removes the Job unless it has been edited.
pub(crate) fn follow_db(project: &Project) -> Result<()> {
    if !project.root.join("deploy/kubernetes.yaml").exists() {
        return Ok(());
    }
    let generated = Template::of(project)?.render_file(MIGRATION_JOB).into_bytes();
    let path = project.root.join(MIGRATION_JOB);
    if project.has(Feature::Db) && !path.exists() {
        fs::write(path, generated)?;
        say::status("Added", MIGRATION_JOB);
    } else if !project.has(Feature::Db) && fs::read(&path).is_ok_and(|found| found == generated) {
        fs::remove_file(path)?;
        say::status("Removed", MIGRATION_JOB);
    }
    Ok(())
}
