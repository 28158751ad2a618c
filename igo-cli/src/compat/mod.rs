//! What the command does only for projects and programs of igo's older releases.

mod adding_jobs;
mod forwarded_features;
mod migrate_script;

use cargo_metadata::Artifact;
use igo_project::Project;

use crate::scaffold::lock_file;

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
    let workspace = project.workspace().ok().flatten();
    let root = workspace.as_ref().map_or(&project.root, |workspace| &workspace.root);
    lock_file::of_core(root, "version").is_some_and(|version| version == "0.1.0")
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
