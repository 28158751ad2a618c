//! `igo enable` and `igo disable`.

use anyhow::Result;
use clap::Args;

use crate::{default_features, doctor, layout::Feature, new, project::Project, say};

#[derive(Args)]
pub(crate) struct Features {
    /// The plugins
    #[arg(required = true, value_delimiter = ',')]
    features: Vec<Feature>,
}

impl Features {
    pub(crate) fn switch(self, mut project: Project, on: bool) -> Result<()> {
        let had_db = project.has(Feature::Db);
        for feature in &self.features {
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
