//! Container images, as the deployments that run them see them.

use std::{collections::BTreeMap, path::PathBuf};

use super::{Reading, join_command};
use crate::{
    model::{Command, Content, Doubt, Process, Programs, Value, Variables},
    source::Place,
};

#[derive(Clone, Default)]
pub(super) struct Image {
    /// The `FROM` of its last stage. `None` if no Dockerfile of the project builds it.
    pub(super) place: Option<Place>,
    pub(super) entrypoint: Value<Command>,
    pub(super) arguments: Value<Command>,
    /// The image's process, except for its command, which `run` fills in.
    pub(super) process: Process,
    /// Whether the entry point is in shell form, which ignores arguments.
    pub(super) ignores_arguments: bool,
    pub(super) exposed: Vec<Value<u16>>,
    pub(super) health_check: Value<Command>,
    pub(super) labels: Variables,
}

/// How an image is built.
#[derive(Default)]
pub(super) struct Build {
    pub(super) context: PathBuf,
    pub(super) target: String,
    pub(super) arguments: BTreeMap<String, Value<String>>,
}

impl Image {
    pub(super) fn is_the_app(&self, reading: &Reading<'_>) -> bool {
        let command = join_command(self.entrypoint.clone(), self.arguments.clone());
        let words = command.known().map(|command| &command.words[..]).unwrap_or_default();
        let names_app = words
            .iter()
            .flat_map(|word| word.split([' ', ';']))
            .any(|word| reading.names_the_app(word));
        let builds_app =
            self.place.as_ref().is_some_and(|place| place.source.text.contains("cargo "));
        let holds_app =
            self.process.files.known.values().any(|content| matches!(content, Content::App));
        self.process.variables.set.contains_key("IGO_ENV")
            || names_app
            || (!words.is_empty() && (builds_app || holds_app))
    }

    /// Returns the process of a container, which may override the entry point and the arguments.
    pub(super) fn run(&self, entrypoint: Value<Command>, arguments: Value<Command>) -> Process {
        let command = match entrypoint {
            Value::Absent if self.ignores_arguments => self.entrypoint.clone(),
            Value::Absent => {
                join_command(self.entrypoint.clone(), arguments.or(self.arguments.clone()))
            }
            entrypoint => join_command(entrypoint, arguments),
        };
        Process { command, ..self.process.clone() }
    }

    /// Returns this image if the project builds it. Otherwise returns a placeholder for an image
    /// that is built elsewhere, which is assumed to contain the project's settings.
    pub(super) fn or_unknown(&self, reading: &Reading<'_>, at: &Place) -> Self {
        if self.place.is_some() {
            return self.clone();
        }
        let doubt = Doubt::new(at, "no one Dockerfile of the project builds this image");
        let mut process = Process { files: reading.host_files(), ..Process::default() };
        process.folder = Some("/app".into());
        process.programs = Some(Programs::default());
        process.variables.secrets = Some(doubt.clone());
        Self { entrypoint: Value::Unknown(doubt), process, ..Self::default() }
    }
}
