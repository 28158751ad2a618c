//! What the command does only for projects and programs of igo's older releases.

mod adding_jobs;
mod forwarded_features;
mod migrate_script;

use cargo_metadata::Artifact;
use igo_project::{Project, TextFile};
use toml_edit::DocumentMut;

pub(crate) use self::{
    adding_jobs::require_jobs_feature, forwarded_features::declare_forwarded,
    migrate_script::refuse_arguments_if_ignored,
};

/// Whether `artifact` is the first release of igo-core, which rejects every newer setting. Its
/// version does not tell, since the second release has the same one.
pub(crate) fn is_first_core(artifact: &Artifact) -> bool {
    artifact.target.name == "igo_core"
        && !artifact.target.src_path.with_file_name("settings.toml").exists()
}

/// Whether the project's lock file names one of the two releases that were both called 0.1.0. They
/// reject the settings that have been added since.
pub(crate) fn uses_an_older_igo(project: &Project) -> bool {
    locked_version_of_core(project).is_some_and(|version| version == "0.1.0")
}

fn locked_version_of_core(project: &Project) -> Option<String> {
    let file = TextFile::read(&project.root.join("Cargo.lock")).ok()?;
    let lock: DocumentMut = file.text.parse().ok()?;
    let mut packages = lock.get("package")?.as_array_of_tables()?.iter();
    let core = packages
        .find(|package| package.get("name").and_then(|name| name.as_str()) == Some("igo-core"))?;
    Some(core.get("version")?.as_str()?.to_owned())
}

/// The value that the log field `reload` would have. The first release logs only a message.
pub(crate) fn reload_state(message: &str) -> Option<&'static str> {
    let by_message = [
        ("reloading: ", "started"),
        ("reload failed, ", "failed"),
        ("reload called off: ", "called_off"),
        ("reload refused: ", "refused"),
    ];
    let (_, state) = by_message.iter().find(|(start, _)| message.starts_with(start))?;
    Some(state)
}
