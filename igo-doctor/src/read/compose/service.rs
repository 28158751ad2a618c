//! One service of a Compose stack, merged from its definitions.

use std::{path::Path, time::Duration};

use super::file;
use crate::{
    format::{
        Data, Node,
        interpolate::{Lookup, expand},
        lines,
    },
    model::{
        Command, Deployment, Doubt, Form, Grace, Manager, Process, TimeUnit, Value, Variables,
    },
    read::{
        Reading, command_of, dockerfile,
        image::{Build, Image},
    },
    source::{normalize, within},
};

pub(super) const GRACE: &str = "stop_grace_period";
const DEFAULT_GRACE: Duration = Duration::from_secs(10);
const MAX_EXTENDS: usize = 10;

/// The definitions of one service. A later definition overrides or extends an earlier one.
pub(super) struct Service {
    /// Its definition in the first file of the stack that has it. A fix adds a missing key here,
    /// because production may not load the later files.
    pub(super) first: Node,
    layers: Vec<Node>,
}

impl Service {
    pub(super) fn new(first: Node) -> Self {
        Self { first, layers: Vec::new() }
    }

    pub(super) fn add(&mut self, reading: &Reading<'_>, file: &Node, node: Node, depth: usize) {
        if let Some(extends) = node.child("extends") {
            let name = extends.scalar().known().cloned().unwrap_or_else(|| extends.text("service"));
            let other = match extends.text("file").as_str() {
                "" => Some(file.clone()),
                path => {
                    let source = reading.sources.open(&file.place.source.folder().join(path));
                    source.ok().and_then(|source| file::parse(reading, &source))
                }
            };
            if depth < MAX_EXTENDS
                && let Some(other) = other
                && let Some(base) = other.get("services").and_then(|services| services.child(&name))
            {
                self.add(reading, &other, base.at_most(Form::Shared), depth + 1);
            } else {
                let reason = "the service that this extends was not found";
                self.layers.push(extends.with(Data::Unknown(reason.into())));
            }
        }
        self.layers.push(node);
    }

    /// How much the service `name` looks like the app. `built` is the image that it builds.
    pub(super) fn likeness(
        &self,
        reading: &Reading<'_>,
        folder: &Path,
        name: &str,
        built: Option<&Image>,
    ) -> u8 {
        let command = command_of(self.all("entrypoint").pop().or(self.all("command").pop()));
        let program = command.known().and_then(|command| command.words.first());
        let names_app = reading.names_the_app(name)
            || program.is_some_and(|program| reading.names_the_app(program))
            || self.all("image").last().is_some_and(|image| reading.names_the_app(image.word()));
        let is_app = match built {
            Some(image) => image.is_the_app(reading) || (names_app && image.place.is_none()),
            None => names_app,
        };
        let mut variables = Variables::default();
        self.add_variables(reading, folder, &mut variables);
        let sets_environment = variables.set.contains_key("IGO_ENV");
        let has_unknown_image = self.value("image").doubt().is_some() && built.is_none();
        if is_app || (sets_environment && has_unknown_image) {
            2
        } else {
            u8::from(sets_environment)
        }
    }

    /// The definitions' nodes for `key`, since the last `!reset` or `!override`.
    pub(super) fn all(&self, key: &str) -> Vec<Node> {
        let mut kept = Vec::new();
        for node in self.layers.iter().filter_map(|layer| layer.get(key)) {
            match node.tag.as_deref() {
                Some("reset") => kept.clear(),
                Some("override") => kept = vec![node],
                _ => kept.push(node),
            }
        }
        kept
    }

    pub(super) fn value(&self, key: &str) -> Value<String> {
        self.all(key).pop().map_or(Value::Absent, |node| node.scalar())
    }

    pub(super) fn items(&self, key: &str) -> Vec<Node> {
        let items =
            |node: Node| if matches!(node.data, Data::Text(_)) { vec![node] } else { node.items() };
        self.all(key).into_iter().flat_map(items).collect()
    }

    /// The variables or the labels under `key`.
    pub(super) fn variables(&self, key: &str) -> Variables {
        let mut variables = Variables::default();
        self.assign(key, &mut variables);
        variables
    }

    /// Adds the variables under `key`, which is a map or a list of `NAME=value`. A name without a
    /// value takes its value from the shell, and so is unknown.
    fn assign(&self, key: &str, variables: &mut Variables) {
        const FROM_SHELL: &str = "this comes from the shell";
        for node in self.all(key) {
            for (name, value) in node.entries() {
                let Some(name) = name else {
                    variables.add_unread(Doubt::new(&value.place, "these variables are not known"));
                    continue;
                };
                if value.tag.as_deref() == Some("reset") {
                    variables.set.remove(&name);
                    continue;
                }
                let from_shell = Value::unknown(&value.place, FROM_SHELL);
                match value.scalar() {
                    Value::Known(text, _) if text.contains("${") => {
                        variables.insert(name, from_shell)
                    }
                    written => variables.insert(name, written.or(from_shell)),
                }
            }
            for item in node.items() {
                let Data::Text(text) = &item.data else { continue };
                let from_shell = Value::unknown(&item.place, FROM_SHELL);
                match text.split_once('=') {
                    Some((name, value)) if !value.contains('$') => {
                        variables.insert(name, Value::at(value.into(), &item.place, Form::Derived));
                    }
                    Some((name, _)) => variables.insert(name, from_shell),
                    None => variables.insert(&**text, from_shell),
                }
            }
        }
    }

    fn add_variables(&self, reading: &Reading<'_>, folder: &Path, variables: &mut Variables) {
        for file in self.items("env_file") {
            let path = file.value("path").or(file.scalar());
            let Some(source) =
                path.known().and_then(|path| reading.sources.open(&folder.join(path)).ok())
            else {
                let doubt = Doubt::new(&file.place, "this file of variables is not in the project");
                if file.value("required").is("false") {
                    variables.secrets = Some(doubt);
                } else {
                    variables.add_unread(doubt);
                }
                continue;
            };
            for line in lines::assignments(&source) {
                let value = match expand(line.unquoted(), &|_| Lookup::Unset) {
                    Ok(value) => Value::at(value, &line.place, Form::Derived),
                    Err(reason) => Value::unknown(&line.place, reason),
                };
                variables.insert(&line.name, value);
            }
        }
        self.assign("environment", variables);
    }

    /// The image that the service builds, if it builds one.
    pub(super) fn image(&self, reading: &Reading<'_>, folder: &Path) -> Option<Image> {
        let written = self.all("build").pop()?;
        let text =
            |key, default: &str| self.value(key).known().map_or(default.to_owned(), Clone::clone);
        let context =
            written.scalar().known().cloned().unwrap_or_else(|| text("build.context", "."));
        let context = reading.sources.name_of(&normalize(&folder.join(context)));
        let arguments = self.variables("build.args");
        let dockerfile =
            reading.sources.open(&context.join(text("build.dockerfile", "Dockerfile"))).ok();
        let build = Build { context, target: text("build.target", ""), arguments: arguments.set };
        let image = dockerfile.and_then(|source| dockerfile::build(reading, &source, &build).ok());
        Some(image.unwrap_or_default())
    }

    /// The deployment, without its routes and its probes.
    pub(super) fn deployment(
        &self,
        reading: &Reading<'_>,
        folder: &Path,
        image: &Image,
    ) -> Deployment {
        let entrypoint = command_of(self.all("entrypoint").pop());
        let command = command_of(self.all("command").pop());
        let mut process = image.run(entrypoint, command);
        self.add_variables(reading, folder, &mut process.variables);
        process.stop_signal = self.value("stop_signal").or(process.stop_signal);
        match self.value("working_dir") {
            Value::Absent => {}
            folder => process.folder = folder.known().and_then(|folder| within(None, folder)),
        }
        self.mount(reading, folder, &mut process);

        let mut deployment = Deployment::new(Manager::Compose, self.first.place.clone(), process);
        deployment.grace = Some(self.grace());
        deployment
    }

    /// The command of the health check. It is the image's, unless the service has its own.
    pub(super) fn health_check(&self, image: &Image) -> Value<Command> {
        if self.value("healthcheck.disable").is("true") {
            return Value::Absent;
        }
        let Some(test) = self.all("healthcheck.test").pop() else {
            return image.health_check.clone();
        };
        if !matches!(test.data, Data::List(_)) {
            return test.scalar().read("a command", |script| Some(Command::in_shell(&script)));
        }
        command_of(Some(test)).and_then(|command, origin| match command.words.split_first() {
            Some((form, words)) if form == "CMD" => {
                Value::Known(Command::new(words.to_vec()), origin)
            }
            Some((form, words)) if form == "CMD-SHELL" => {
                Value::Known(Command::in_shell(&words.join(" ")), origin)
            }
            Some((form, _)) if form == "NONE" => Value::Absent,
            _ => Value::unknown(&origin.place, "this begins with neither CMD nor CMD-SHELL"),
        })
    }

    fn grace(&self) -> Grace {
        let period =
            self.value(GRACE).read("a duration", |text| humantime::parse_duration(&text).ok());
        let mut field = self.first.field(GRACE, |_| period);
        if self.layers.iter().any(|layer| layer.child(GRACE).is_some()) {
            field.gap = None;
        }
        let spent = match self.all("pre_stop").pop() {
            Some(hook) => Value::unknown(&hook.place, "a pre_stop hook takes an unknown time"),
            None => Value::Absent,
        };
        Grace { field, default: DEFAULT_GRACE, unit: TimeUnit::SecondsWithSuffix, spent }
    }

    fn mount(&self, reading: &Reading<'_>, folder: &Path, process: &mut Process) {
        for volume in [self.items("volumes"), self.items("configs")].concat() {
            let short = volume.scalar().known().cloned().unwrap_or_default();
            let (from, to) = match short.split(':').collect::<Vec<_>>()[..] {
                [from, to, ..] => (from.to_owned(), to.to_owned()),
                _ => (volume.text("source"), volume.text("target")),
            };
            let Some(to) = within(None, &to) else { continue };
            let doubt = Doubt::new(&volume.place, "it is not known what this mount holds");
            process.files.cover(&to, doubt);
            let is_bind_mount = from.starts_with(['.', '/']);
            if !is_bind_mount {
                continue;
            }
            let copies = reading.copies(&reading.sources.name_of(&folder.join(&from)), &to);
            if !copies.is_empty() {
                process.files.opaque.pop();
                process.files.known.extend(copies);
            }
        }
    }
}
