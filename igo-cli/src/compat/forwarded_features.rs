//! The features that need no code, in a manifest of the first release. Such a manifest either does
//! not mention them, or always enables them in its dependency on igo-http.

use anyhow::{Context, Result, ensure};
use igo_project::{Feature, Project, TextFile};
use toml_edit::{Array, DocumentMut, Item};

use crate::scaffold::toml_list;

/// Declares `feature` under `[features]`, turned off, if the manifest lacks it.
pub(crate) fn declare_forwarded(project: &mut Project, feature: Feature) -> Result<()> {
    if project.declares(feature) || !feature.is_forwarded() {
        return Ok(());
    }
    let name = feature.name();
    let package = feature.package();
    let dependencies = project.manifest["dependencies"].as_table_like_mut();
    let dependency = dependencies
        .and_then(|all| all.get_mut(package))
        .with_context(|| format!("{name} needs a dependency on {package}"))?;
    if let Some(path) = dependency.get("path").and_then(Item::as_str) {
        let theirs = TextFile::read(&project.root.join(path).join("Cargo.toml"))?.text;
        let has_it =
            theirs.parse::<DocumentMut>()?.get("features").and_then(|all| all.get(name)).is_some();
        ensure!(has_it, "this project's copy of igo has no {name} yet. Run `igo upgrade` first");
    }
    let dependency = dependency.as_table_like_mut();
    if let Some(always_on) = dependency.and_then(|table| table.get_mut("features")?.as_array_mut())
    {
        toml_list::remove_all(always_on, name);
    }
    let features = project.manifest.entry("features").or_insert_with(toml_edit::table);
    features[name] = toml_edit::value(Array::from_iter([format!("{package}/{name}")]));
    Ok(())
}
