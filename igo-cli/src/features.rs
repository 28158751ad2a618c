//! `igo enable` and `igo disable`.

use anyhow::{Result, bail};
use clap::Args;
use igo_project::{Feature, Project};

use crate::{adding_jobs, default_features, doctor, new, say};

#[derive(Args)]
pub(crate) struct Features {
    /// The features to switch
    #[arg(required = true, value_delimiter = ',')]
    features: Vec<Feature>,
}

impl Features {
    pub(crate) fn switch(self, mut project: Project, on: bool) -> Result<()> {
        let had_db = project.has(Feature::Db);
        if on && self.features.contains(&Feature::Jobs) && !project.declares(Feature::Jobs) {
            bail!(adding_jobs::instructions(&project));
        }
        // `jobs` turns `db` on, so it must be disabled first and enabled last.
        let mut features = self.features.clone();
        features.sort_by_key(|feature| (*feature == Feature::Jobs) == on);
        for feature in &features {
            default_features::set(&mut project, *feature, on)?;
        }
        project.save()?;
        let names: Vec<_> = self.features.iter().map(|feature| feature.name()).collect();
        say::status(if on { "Enabled" } else { "Disabled" }, names.join(", "));

        if project.has(Feature::Db) != had_db {
            new::follow_db(&project)?;
        }
        doctor::mention(&project);
        Ok(())
    }
}
