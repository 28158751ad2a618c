//! The programs of one release, and the settings that they run with.

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
use igo_project::{
    Feature, Project,
    settings::{Settings, declaration},
};

use super::database::application_name;
use crate::{
    compat,
    drill::{
        balancer::Release,
        plan::Plan,
        subject::{Subject, governs_a_deploy, take_from_production},
    },
    launch::{
        build::{Binaries, Build, Built},
        variables::Variables,
    },
    local::TemporaryServers,
};

const MIGRATE_ON_START: &str = "db.main.migrate_on_start";

pub(super) struct Programs {
    service: Built,
    migrate: Option<MigrateScript>,
    pub(super) pools: Vec<Feature>,
}

#[derive(Clone)]
pub(super) struct MigrateScript {
    pub(super) program: PathBuf,
    pub(super) takes_arguments: bool,
}

/// A release that is ready to be started.
pub(super) struct Role {
    pub(super) release: Release,
    pub(super) subject: Subject,
    pub(super) plan: Arc<Plan>,
    /// Without it, the service applies the migrations as it starts.
    pub(super) migrate: Option<MigrateScript>,
}

impl Programs {
    pub(super) fn build(project: &Project, build: &Build) -> Result<Self> {
        let service = build.service(project)?;
        let pools = build.pools(project)?;
        let migrate = match Binaries::of(project)?.script(project, "migrate") {
            Some(script) if pools.contains(&Feature::Db) => Some(MigrateScript {
                program: build.binary(project, &script.name)?.program,
                takes_arguments: compat::refuse_arguments_if_ignored(script.src_path.as_ref())
                    .is_ok(),
            }),
            _ => None,
        };
        Ok(Self { service, migrate, pools })
    }

    pub(super) fn role(
        &self,
        project: &Project,
        release: Release,
        mut variables: Variables,
        servers: &TemporaryServers,
        plan_for: impl Fn(&Subject) -> Result<Arc<Plan>>,
    ) -> Result<Role> {
        take_from_production(&project.root, &mut variables, governs_a_deploy)?;
        servers.pass_to(project, &mut variables, application_name(release))?;
        if self.migrate.is_none()
            && project.root.join("migrations").is_dir()
            && !variables.settings(&project.root)?.is_set(MIGRATE_ON_START)
        {
            variables.force(MIGRATE_ON_START, "migrations");
        }
        let subject = Subject::service(project, &self.service, variables)?;
        Ok(Role { release, plan: plan_for(&subject)?, subject, migrate: self.migrate.clone() })
    }
}

/// Gives the `old` release the settings of the `new` one, as after a rollback of the program alone.
///
/// Of the production settings that are new, it gets igo's own numbers, durations and switches. Any
/// other may name a real server.
pub(super) fn with_settings_of(
    new: &Project,
    old: &Project,
    mut variables: Variables,
) -> Result<Variables> {
    let file = new.root.join("igo.toml");
    if variables.get("IGO_CONFIG").is_none() && file.exists() {
        variables.set("IGO_CONFIG", file);
    }
    let earlier = Settings::production(&old.root)?;
    take_from_production(&new.root, &mut variables, |key, value| {
        let is_harmless = value.parse::<u64>().is_ok()
            || value.parse::<bool>().is_ok()
            || humantime::parse_duration(value).is_ok();
        declaration(key).is_some() && !earlier.is_set(key) && is_harmless
    })?;
    Ok(variables)
}
