//! Editing the default features in a project's manifest.

use anyhow::{Context, Result, ensure};
use igo_project::{Feature, Project};
use toml_edit::{Array, Item};

use super::toml_list;

/// Makes `feature` a default one, unless it is already.
pub(crate) fn turn_on(project: &mut Project, feature: Feature) -> Result<()> {
    ensure_switchable(project, feature)?;
    if !project.has(feature) {
        toml_list::append(list(project)?, feature.name());
    }
    Ok(())
}

/// Takes `feature` out of the default ones.
pub(crate) fn turn_off(project: &mut Project, feature: Feature) -> Result<()> {
    ensure_switchable(project, feature)?;
    let name = feature.name();
    if project.has(feature) {
        toml_list::remove_all(list(project)?, name);
    }
    ensure!(!project.has(feature), "another default feature in Cargo.toml turns {name} on");
    Ok(())
}

fn ensure_switchable(project: &Project, feature: Feature) -> Result<()> {
    let is_switchable = project.declares(feature) || feature.is_forwarded();
    ensure!(is_switchable, "Cargo.toml has no feature named {}", feature.name());
    Ok(())
}

fn list(project: &mut Project) -> Result<&mut Array> {
    let list = project.manifest["features"]["default"].or_insert(Item::Value(Array::new().into()));
    list.as_array_mut().context("features.default in Cargo.toml is not a list")
}
