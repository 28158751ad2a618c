//! `igo enable` and `igo disable`.

use anyhow::Result;
use clap::Args;
use igo_project::{Feature, Project};

use super::doctor;
use crate::{
    compat, say,
    scaffold::{default_features, lock_wait, migration_job, serving},
};

#[derive(Args)]
pub(crate) struct Features {
    /// The features to switch
    #[arg(required = true, value_delimiter = ',')]
    features: Vec<Feature>,
}

/// The features that show in the deployment files.
struct Deployed {
    http: bool,
    db: bool,
}

impl Deployed {
    fn of(project: &Project) -> Self {
        Self { http: project.has(Feature::Http), db: project.has(Feature::Db) }
    }
}

impl Features {
    pub(crate) fn enable(self, mut project: Project) -> Result<()> {
        if self.features.contains(&Feature::Jobs) {
            compat::require_jobs_feature(&project)?;
        }
        let before = Deployed::of(&project);
        // With `jobs` first, `db` would be on already and would not be listed.
        let mut features = self.features.clone();
        features.sort_by_key(|feature| *feature == Feature::Jobs);
        for feature in features {
            if !project.has(feature) {
                compat::declare_forwarded(&mut project, feature)?;
            }
            default_features::turn_on(&mut project, feature)?;
        }
        self.finish(project, "Enabled", before)
    }

    pub(crate) fn disable(self, mut project: Project) -> Result<()> {
        let before = Deployed::of(&project);
        // `db` cannot be turned off while `jobs` turns it on.
        let mut features = self.features.clone();
        features.sort_by_key(|feature| *feature != Feature::Jobs);
        for feature in features {
            if project.has(feature) {
                compat::declare_forwarded(&mut project, feature)?;
            }
            default_features::turn_off(&mut project, feature)?;
        }
        self.finish(project, "Disabled", before)
    }

    /// Saves the manifest, and brings the deployment files in line with it.
    fn finish(&self, mut project: Project, verb: &str, before: Deployed) -> Result<()> {
        project.save()?;
        let names: Vec<_> = self.features.iter().map(|feature| feature.name()).collect();
        say::status(verb, names.join(", "));

        let now = Deployed::of(&project);
        if now.http != before.http {
            serving::follow_http(&project)?;
        }
        if now.db != before.db {
            migration_job::follow_db(&project)?;
            lock_wait::follow_db(&project)?;
        }
        doctor::mention(&project);
        Ok(())
    }
}
