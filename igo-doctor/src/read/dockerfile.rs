//! Dockerfiles: the stages, what each inherits, and which of the project's files reach them.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parse_dockerfile::{Command as Written, Flag, Instruction, Source as Copied, UnescapedString};

use super::{Reading, join_command};
use crate::{
    format::interpolate::{Lookup, expand},
    model::{Command, Content, Deployment, Doubt, Form, Manager, Process, Route, Value},
    source::{Place, Source, file_name, normalize},
    survey::Kind,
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
    ignores_arguments: bool,
    exposed: Vec<Value<u16>>,
}

/// How an image is built.
#[derive(Default)]
pub(super) struct Build {
    pub(super) context: PathBuf,
    pub(super) target: String,
    pub(super) arguments: BTreeMap<String, Value<String>>,
}

/// Returns a deployment for each Dockerfile that builds the app. `users` are the other deployments,
/// which may run these images.
pub(super) fn read(reading: &Reading<'_>, users: &[Deployment]) -> Vec<Deployment> {
    let deployment = |source: &Rc<Source>| {
        let image = reading.parsed(source, Image::build(reading, source, &Build::default()))?;
        let place = image.place.clone().filter(|_| image.is_the_app(reading))?;
        let sets_a_port = |user: &Deployment| {
            let set = ["PORT", "IGO_HTTP__PORT"].map(|name| user.process.variables.get(name));
            set.iter().filter_map(Value::place).any(|at| at.source.name != source.name)
        };
        let other_listener = users.iter().any(sets_a_port).then_some("another file sets the port");
        let manager = Manager::Image { is_used: !users.is_empty() };
        let mut deployment =
            Deployment::new(manager, place, image.run(Value::Absent, Value::Absent));
        deployment.routes.push(Route {
            verb: "EXPOSE names".into(),
            targets: image.exposed,
            section: "http",
            other_listener,
        });
        Some(deployment)
    };
    reading.files(Kind::Dockerfile).iter().filter_map(deployment).collect()
}

impl Image {
    /// Returns the image to assume for a deployment that refers to its image only by name.
    pub(super) fn of_project(reading: &Reading<'_>) -> Self {
        let files = reading.survey.found.iter().filter(|(kind, ..)| *kind == Kind::Dockerfile);
        let build = |(_, source, _): &(_, Rc<Source>, _)| {
            Self::build(reading, source, &Build::default()).ok()
        };
        let mut images: Vec<_> =
            files.filter_map(build).filter(|it| it.is_the_app(reading)).collect();
        let name =
            |image: &Self| image.place.as_ref().map(|it| it.source.name.display().to_string());
        let usual = |usual: &str| {
            images.iter().position(|it| name(it).is_some_and(|name| name.contains(usual)))
        };
        let plain =
            images.iter().position(|it| name(it).is_some_and(|name| !name.contains(['/', '.'])));
        match usual("prod").or(plain).or((images.len() == 1).then_some(0)) {
            Some(index) => images.swap_remove(index),
            None => Self::default(),
        }
    }

    pub(super) fn build(reading: &Reading<'_>, source: &Rc<Source>, build: &Build) -> Result<Self> {
        let parsed = parse_dockerfile::parse(&source.text);
        let parsed = parsed
            .map_err(|it| anyhow::anyhow!("it is not a valid Dockerfile: line {}", it.line()))?;
        let mut builder = Builder::new(reading, source, build);
        for instruction in &parsed.instructions {
            builder.step(instruction);
        }
        let wanted = |(name, _): &(String, Self)| {
            build.target.is_empty() || name.eq_ignore_ascii_case(&build.target)
        };
        Ok(builder.stages.into_iter().rfind(wanted).context("it has no such stage")?.1)
    }

    pub(super) fn is_the_app(&self, reading: &Reading<'_>) -> bool {
        let command = join_command(self.entrypoint.clone(), self.arguments.clone());
        let words = command
            .known()
            .into_iter()
            .flat_map(|it| &it.words)
            .flat_map(|it| it.split([' ', ';']));
        let builds_it = self.place.as_ref().is_some_and(|it| it.source.text.contains("cargo "));
        let holds_it = self.process.files.known.values().any(|it| matches!(it, Content::App));
        self.process.variables.set.contains_key("IGO_ENV")
            || words.clone().any(|word| reading.names_the_app(word))
            || words.count() > 0 && (builds_it || holds_it)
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
        (process.folder, process.variables.secrets) = (Some("/app".into()), Some(doubt.clone()));
        Self { entrypoint: Value::Unknown(doubt), process, ..Self::default() }
    }
}

struct Builder<'a> {
    reading: &'a Reading<'a>,
    source: &'a Rc<Source>,
    build: &'a Build,
    ignored: Gitignore,
    /// The `ARG`s before the first `FROM`, and those of the current stage.
    global: BTreeMap<String, Value<String>>,
    local: BTreeMap<String, Value<String>>,
    stages: Vec<(String, Image)>,
    /// Whether the current stage has its own `CMD`. An `ENTRYPOINT` clears only an inherited one.
    has_own_arguments: bool,
}

impl<'a> Builder<'a> {
    fn new(reading: &'a Reading<'a>, source: &'a Rc<Source>, build: &'a Build) -> Self {
        let own = PathBuf::from(format!("{}.dockerignore", source.name.display()));
        let list = reading
            .sources
            .open(&own)
            .or_else(|_| reading.sources.open(&build.context.join(".dockerignore")));
        let mut ignored = GitignoreBuilder::new("");
        // Unlike git's, Docker's patterns all begin at the root.
        for line in list
            .iter()
            .flat_map(|it| it.text.lines())
            .map(str::trim)
            .filter(|it| !it.is_empty() && !it.starts_with('#'))
        {
            let (negation, pattern) = line.strip_prefix('!').map_or(("", line), |rest| ("!", rest));
            let _not_a_pattern = ignored.add_line(
                None,
                &format!("{negation}/{}", pattern.trim_start_matches("./").trim_matches('/')),
            );
        }
        let ignored = ignored.build().unwrap_or_else(|_| Gitignore::empty());
        let (global, local, stages) = Default::default();
        Self { reading, source, build, ignored, global, local, stages, has_own_arguments: false }
    }

    fn step(&mut self, instruction: &Instruction<'_>) {
        match instruction {
            Instruction::Arg(arg) => self.declare(&arg.arguments),
            Instruction::From(from) => {
                self.local = self.global.clone();
                let base = self.expand(&from.image.value, &from.image, false);
                let mut image =
                    base.known().and_then(|name| self.stage(name)).cloned().unwrap_or_else(|| {
                        let process = Process { folder: Some("/".into()), ..Process::default() };
                        Image { process, ..Image::default() }
                    });
                image.place = Some(self.source.at(from.image.span.clone()));
                self.stages.push((
                    from.as_.as_ref().map(|(_, it)| it.value.to_string()).unwrap_or_default(),
                    image,
                ));
                (self.local, self.has_own_arguments) = Default::default();
            }
            _ => {
                let Some(mut image) = self.stages.last().map(|(_, image)| image.clone()) else {
                    return;
                };
                self.change(&mut image, instruction);
                self.stages.last_mut().expect("there is a stage").1 = image;
            }
        }
    }

    fn change(&mut self, image: &mut Image, instruction: &Instruction<'_>) {
        let expand = |written: &UnescapedString<'_>| {
            self.expand(written.value.trim_matches('"'), written, true)
        };
        match instruction {
            Instruction::Env(env) => {
                let written = &env.arguments;
                let pairs = match written
                    .value
                    .split_once([' ', '\t'])
                    .filter(|(name, _)| !name.contains('='))
                {
                    Some((name, value)) => {
                        vec![format!("{name}={}", value.trim().trim_matches('"'))]
                    }
                    None => shlex::split(&written.value).unwrap_or_default(),
                };
                for (name, value) in pairs.iter().filter_map(|pair| pair.split_once('=')) {
                    image.process.variables.insert(name, self.expand(value, written, true));
                }
            }
            Instruction::Workdir(workdir) => {
                let (old, new) = (image.process.folder.take(), expand(&workdir.arguments));
                image.process.folder = new.known().and_then(|new| within(old.as_deref(), new));
            }
            Instruction::Copy(copy) => self.copy(image, &copy.options, &copy.src, &copy.dest),
            Instruction::Add(add) => self.copy(image, &add.options, &add.src, &add.dest),
            Instruction::Run(run) => {
                let script = self.command(&run.arguments);
                let words = script.known().into_iter().flat_map(|it| &it.words).map(String::as_str);
                let scripts = words.chain(run.here_docs.iter().map(|it| &*it.value));
                if scripts.flat_map(|script| script.split(['&', ';', '\n'])).any(writes_settings) {
                    let place = self.source.at(run.run.span.clone());
                    image.process.files.opaque.push((
                        "/".into(),
                        Doubt::new(&place, "this command may write a settings file"),
                    ));
                }
            }
            Instruction::Expose(expose) => {
                let ports = expose
                    .arguments
                    .iter()
                    .map(|port| self.expand(port.value.trim_end_matches("/tcp"), port, true));
                image.exposed.extend(
                    ports
                        .filter(|port| port.known().is_none_or(|it| !it.contains('/')))
                        .map(Value::port),
                );
            }
            Instruction::Stopsignal(signal) => {
                image.process.stop_signal = expand(&signal.arguments)
            }
            Instruction::Cmd(cmd) => {
                (image.arguments, self.has_own_arguments) = (self.command(&cmd.arguments), true)
            }
            Instruction::Entrypoint(entrypoint) => {
                image.entrypoint = self.command(&entrypoint.arguments);
                image.ignores_arguments = matches!(entrypoint.arguments, Written::Shell(_));
                if !self.has_own_arguments {
                    image.arguments = Value::Absent;
                }
            }
            _ => {}
        }
    }

    fn stage(&self, name: &str) -> Option<&Image> {
        let named = self.stages.iter().rfind(|(own, _)| own.eq_ignore_ascii_case(name));
        named.or_else(|| self.stages.get(name.parse::<usize>().ok()?)).map(|(_, image)| image)
    }

    fn declare(&mut self, written: &UnescapedString<'_>) {
        for declaration in shlex::split(&written.value).unwrap_or_default() {
            let (name, default) = match declaration.split_once('=') {
                Some((name, default)) => (name, self.expand(default, written, true)),
                None => (&*declaration, self.global.get(&declaration).cloned().unwrap_or_default()),
            };
            let value = self.build.arguments.get(name).cloned().unwrap_or(default);
            if self.stages.is_empty() {
                self.global.insert(name.into(), value.clone());
            }
            self.local.insert(name.into(), value);
        }
    }

    /// Expands `text`, which is `written` or a part of it.
    fn expand(&self, text: &str, written: &UnescapedString<'_>, sees_env: bool) -> Value<String> {
        let env =
            self.stages.last().filter(|_| sees_env).map(|(_, image)| &image.process.variables.set);
        let look_up = |name: &str| match env.and_then(|env| env.get(name)).or(self.local.get(name))
        {
            Some(Value::Known(value, _)) => Lookup::Set(value.clone()),
            Some(Value::Unknown(_)) => Lookup::Unknown,
            Some(Value::Absent) | None => Lookup::Unset,
        };
        let place = self.source.at(written.span.clone());
        match expand(text, &look_up) {
            Ok(value) if place.text().starts_with(&value) => {
                Value::at(value.clone(), &place.part(0..value.len()), Form::Literal)
            }
            Ok(value) => Value::at(value, &place, Form::Derived),
            Err(reason) => Value::unknown(&place, reason),
        }
    }

    fn command(&self, written: &Written<'_>) -> Value<Command> {
        let (span, words) = match written {
            Written::Exec(list) => {
                (&list.span, list.value.iter().map(|it| it.value.to_string()).collect())
            }
            Written::Shell(line) => {
                (&line.span, ["/bin/sh", "-c", line.value].map(Into::into).into())
            }
            _ => return Value::Absent,
        };
        Value::at(
            Command { words, has_exec_form: true },
            &self.source.at(span.clone()),
            Form::Literal,
        )
    }

    fn copy(
        &self,
        image: &mut Image,
        options: &[Flag<'_>],
        from: &[Copied<'_>],
        to: &UnescapedString<'_>,
    ) {
        let (place, files) = (self.source.at(to.span.clone()), &mut image.process.files);
        let target = self.expand(&to.value, to, true);
        let Some(folder) =
            target.known().and_then(|to| within(image.process.folder.as_deref(), to))
        else {
            return files
                .opaque
                .push(("/".into(), Doubt::new(&place, "it is not known where this copies to")));
        };
        let available = match options
            .iter()
            .find(|it| it.name.value == "from")
            .and_then(|it| it.value.as_ref())
        {
            Some(stage) => {
                self.stage(&stage.value).map(|it| it.process.files.clone()).unwrap_or_default()
            }
            None => self.context(),
        };
        let is_folder = from.len() > 1
            || to.value.ends_with(['/', '.'])
            || files.known.keys().any(|it| it.parent() == Some(&folder));
        for source in from {
            let pattern = match source {
                Copied::Path(path) => self.expand(&path.value, path, true),
                Copied::HereDoc(text) => {
                    files.known.insert(folder.clone(), Content::Text(text.value.to_string()));
                    continue;
                }
                _ => Value::Absent,
            };
            let Some(pattern) = pattern.known().map(|it| normalize(&Path::new("/").join(it)))
            else {
                files
                    .opaque
                    .push((folder.clone(), Doubt::new(&place, "it is not known what this copies")));
                continue;
            };
            if self.reading.names_the_app(file_name(&pattern)) && !is_folder {
                files.known.insert(folder.clone(), Content::App);
            }
            let covering = available
                .opaque
                .iter()
                .filter(|(it, _)| it.starts_with(&pattern) || pattern.starts_with(it));
            files.opaque.extend(covering.map(|(_, doubt)| (folder.clone(), doubt.clone())));
            let Ok(glob) = glob::Pattern::new(&pattern.to_string_lossy()) else { continue };
            let options =
                glob::MatchOptions { require_literal_separator: true, ..Default::default() };
            for (path, content) in &available.known {
                let Some(matched) = path.ancestors().find(|it| glob.matches_path_with(it, options))
                else {
                    continue;
                };
                let path = match path.strip_prefix(matched) {
                    Ok(below) if matched != path => folder.join(below),
                    _ if is_folder || matched != pattern => folder.join(file_name(path)),
                    _ => folder.clone(),
                };
                files.known.insert(path, content.clone());
            }
        }
    }

    /// The files of the build's context, below `/`.
    fn context(&self) -> crate::model::Files {
        let is_sent = |(path, _): &(PathBuf, Content)| {
            !self
                .ignored
                .matched_path_or_any_parents(path.strip_prefix("/").unwrap_or(path), false)
                .is_ignore()
        };
        let known = self
            .reading
            .copies(&self.build.context, Path::new("/"))
            .into_iter()
            .filter(is_sent)
            .collect();
        crate::model::Files { known, ..Default::default() }
    }
}

fn writes_settings(command: &str) -> bool {
    let copies = command
        .split_whitespace()
        .next()
        .is_some_and(|it| matches!(it, "cp" | "mv" | "ln" | "install"));
    (copies || command.contains('>')) && command.contains("igo") && command.contains(".toml")
}

/// Resolves `path` against `folder`. Returns `None` if `path` is relative and `folder` is unknown.
pub(super) fn within(folder: Option<&Path>, path: &str) -> Option<PathBuf> {
    let folder = if path.starts_with('/') { Path::new("/") } else { folder? };
    Some(normalize(&folder.join(path)))
}
