//! `igo enable` and `igo disable`.

use anyhow::Result;
use clap::Args;
use igo_project::{Feature, Project};

use super::doctor;
use crate::{
    compat, say,
    scaffold::{default_features, lock_wait, migration_job},
};

#[derive(Args)]
pub(crate) struct Features {
    /// The features to switch
    #[arg(required = true, value_delimiter = ',')]
    features: Vec<Feature>,
}

impl Features {
    pub(crate) fn enable(self, mut project: Project) -> Result<()> {
        if self.features.contains(&Feature::Jobs) {
            compat::require_jobs_feature(&project)?;
        }
        let had_db = project.has(Feature::Db);
        // With `jobs` first, `db` would be on already and would not be listed.
        let mut features = self.features.clone();
        features.sort_by_key(|feature| *feature == Feature::Jobs);
        for feature in features {
            if !project.has(feature) {
                compat::declare_forwarded(&mut project, feature)?;
            }
            default_features::turn_on(&mut project, feature)?;
        }
        self.finish(project, "Enabled", had_db)
    }

    pub(crate) fn disable(self, mut project: Project) -> Result<()> {
        let had_db = project.has(Feature::Db);
        // `db` cannot be turned off while `jobs` turns it on.
        let mut features = self.features.clone();
        features.sort_by_key(|feature| *feature != Feature::Jobs);
        for feature in features {
            if project.has(feature) {
                compat::declare_forwarded(&mut project, feature)?;
            }
            default_features::turn_off(&mut project, feature)?;
        }
        self.finish(project, "Disabled", had_db)
    }

    /// Saves the manifest, and brings the deployment files in line with it.
    fn finish(&self, mut project: Project, verb: &str, had_db: bool) -> Result<()> {
        project.save()?;
        let names: Vec<_> = self.features.iter().map(|feature| feature.name()).collect();
        say::status(verb, names.join(", "));

        if project.has(Feature::Db) != had_db {
            migration_job::follow_db(&project)?;
            lock_wait::follow_db(&project)?;
        }
        doctor::mention(&project);
        Ok(())
    }
}
