//! Dockerfiles: the stages, what each inherits, and which of the project's files reach them.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parse_dockerfile::{
    Command as Written, Flag, FromInstruction, Instruction, RunInstruction, Source as Copied,
    UnescapedString,
};

use super::{
    Reading,
    image::{Build, Image},
};
use crate::{
    format::interpolate::{Lookup, expand},
    model::{Command, Content, Deployment, Doubt, Files, Form, Manager, Process, Route, Value},
    source::{Source, file_name, normalize, within},
    survey::Kind,
};

/// Returns a deployment for each Dockerfile that builds the app. `users` are the other deployments,
/// which may run these images.
pub(super) fn read(reading: &Reading<'_>, users: &[Deployment]) -> Vec<Deployment> {
    let files = reading.files(Kind::Dockerfile);
    files.iter().filter_map(|source| deployment(reading, source, users)).collect()
}

fn deployment(
    reading: &Reading<'_>,
    source: &Rc<Source>,
    users: &[Deployment],
) -> Option<Deployment> {
    let image = reading.parsed(source, build(reading, source, &Build::default()))?;
    if !image.is_the_app(reading) {
        return None;
    }
    let place = image.place.clone()?;
    let sets_a_port = |user: &Deployment| {
        let set = ["PORT", "IGO_HTTP__PORT"].map(|name| user.process.variables.get(name));
        set.iter().filter_map(Value::place).any(|at| at.source.name != source.name)
    };
    let other_listener = users.iter().any(sets_a_port).then_some("another file sets the port");
    let manager = Manager::Image { is_used: !users.is_empty() };
    let mut deployment = Deployment::new(manager, place, image.run(Value::Absent, Value::Absent));
    deployment.routes.push(Route {
        verb: "EXPOSE names".into(),
        targets: image.exposed,
        section: "http",
        other_listener,
    });
    Some(deployment)
}

/// Returns the image to assume for a deployment that refers to its image only by name.
pub(super) fn project_image(reading: &Reading<'_>) -> Image {
    let mut images = Vec::new();
    for file in reading.survey.found.iter().filter(|file| file.kind == Kind::Dockerfile) {
        if let Ok(image) = build(reading, &file.source, &Build::default())
            && image.is_the_app(reading)
        {
            images.push((file.source.name.to_string_lossy(), image));
        }
    }
    let for_production = images.iter().find(|(name, _)| name.contains("prod"));
    let plainly_named = images.iter().find(|(name, _)| !name.contains(['/', '.']));
    let only = images.first().filter(|_| images.len() == 1);
    match for_production.or(plainly_named).or(only) {
        Some((_, image)) => image.clone(),
        None => Image::default(),
    }
}

/// Works out the image that a Dockerfile builds.
pub(super) fn build(reading: &Reading<'_>, source: &Rc<Source>, build: &Build) -> Result<Image> {
    let parsed = parse_dockerfile::parse(&source.text)
        .map_err(|error| anyhow::anyhow!("it is not a valid Dockerfile: line {}", error.line()))?;
    let mut builder = Builder::new(reading, source, build);
    for instruction in &parsed.instructions {
        builder.step(instruction);
    }
    let is_target =
        |stage: &Stage| build.target.is_empty() || stage.name.eq_ignore_ascii_case(&build.target);
    Ok(builder.stages.into_iter().rfind(is_target).context("it has no such stage")?.image)
}

struct Stage {
    /// The name after `AS`, or else empty.
    name: String,
    image: Image,
}

struct Builder<'a> {
    reading: &'a Reading<'a>,
    source: &'a Rc<Source>,
    build: &'a Build,
    ignored: Gitignore,
    /// The `ARG`s before the first `FROM`, and those of the current stage.
    global: BTreeMap<String, Value<String>>,
    local: BTreeMap<String, Value<String>>,
    stages: Vec<Stage>,
    /// Whether the current stage has its own `CMD`. An `ENTRYPOINT` clears only an inherited one.
    has_own_arguments: bool,
}

impl<'a> Builder<'a> {
    fn new(reading: &'a Reading<'a>, source: &'a Rc<Source>, build: &'a Build) -> Self {
        Self {
            reading,
            source,
            build,
            ignored: ignored_files(reading, source, build),
            global: BTreeMap::new(),
            local: BTreeMap::new(),
            stages: Vec::new(),
            has_own_arguments: false,
        }
    }

    fn step(&mut self, instruction: &Instruction<'_>) {
        match instruction {
            Instruction::Arg(arg) => self.declare(&arg.arguments),
            Instruction::From(from) => self.begin_stage(from),
            _ => {
                let Some(mut image) = self.stages.last().map(|stage| stage.image.clone()) else {
                    return;
                };
                self.change(&mut image, instruction);
                self.stages.last_mut().expect("there is a stage").image = image;
            }
        }
    }

    fn begin_stage(&mut self, from: &FromInstruction<'_>) {
        // The name of the base sees only the `ARG`s before the first `FROM`.
        let base = self.expand_with(&from.image.value, &from.image, |name| self.global.get(name));
        let mut image = match base.known().and_then(|name| self.stage(name)) {
            Some(earlier) => earlier.clone(),
            None => {
                let process = Process { folder: Some("/".into()), ..Process::default() };
                Image { process, ..Image::default() }
            }
        };
        image.place = Some(self.source.at(from.image.span.clone()));
        let name = from.as_.as_ref().map(|(_, name)| name.value.to_string()).unwrap_or_default();
        self.stages.push(Stage { name, image });
        self.local.clear();
        self.has_own_arguments = false;
    }

    fn change(&mut self, image: &mut Image, instruction: &Instruction<'_>) {
        let expand =
            |written: &UnescapedString<'_>| self.expand(written.value.trim_matches('"'), written);
        match instruction {
            Instruction::Env(env) => self.set_variables(image, &env.arguments),
            Instruction::Workdir(workdir) => {
                let old = image.process.folder.take();
                let new = expand(&workdir.arguments);
                image.process.folder = new.known().and_then(|new| within(old.as_deref(), new));
            }
            Instruction::Copy(copy) => self.copy(image, &copy.options, &copy.src, &copy.dest),
            Instruction::Add(add) => self.copy(image, &add.options, &add.src, &add.dest),
            Instruction::Run(run) => self.run(image, run),
            Instruction::Expose(expose) => {
                for written in &expose.arguments {
                    let port = self.expand(written.value.trim_end_matches("/tcp"), written);
                    let is_other_protocol = port.known().is_some_and(|port| port.contains('/'));
                    if !is_other_protocol {
                        image.exposed.push(port.port());
                    }
                }
            }
            Instruction::Stopsignal(signal) => {
                image.process.stop_signal = expand(&signal.arguments)
            }
            Instruction::Cmd(cmd) => {
                image.arguments = self.command(&cmd.arguments);
                self.has_own_arguments = true;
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

    /// Reads both forms of `ENV`: `NAME value`, and any number of `NAME=value`.
    fn set_variables(&self, image: &mut Image, written: &UnescapedString<'_>) {
        let pairs = match written.value.split_once([' ', '\t']) {
            Some((name, value)) if !name.contains('=') => {
                vec![format!("{name}={}", value.trim().trim_matches('"'))]
            }
            _ => shlex::split(&written.value).unwrap_or_default(),
        };
        for (name, value) in pairs.iter().filter_map(|pair| pair.split_once('=')) {
            image.process.variables.insert(name, self.expand(value, written));
        }
    }

    fn run(&self, image: &mut Image, run: &RunInstruction<'_>) {
        let command = self.command(&run.arguments);
        let words =
            command.known().into_iter().flat_map(|command| &command.words).map(String::as_str);
        let scripts = words.chain(run.here_docs.iter().map(|document| &*document.value));
        if scripts.flat_map(|script| script.split(['&', ';', '\n'])).any(writes_settings) {
            let place = self.source.at(run.run.span.clone());
            let doubt = Doubt::new(&place, "this command may write a settings file");
            image.process.files.opaque.push(("/".into(), doubt));
        }
    }

    /// Finds an earlier stage by its name or its number.
    fn stage(&self, name: &str) -> Option<&Image> {
        let named = self.stages.iter().rfind(|stage| stage.name.eq_ignore_ascii_case(name));
        let stage = named.or_else(|| self.stages.get(name.parse::<usize>().ok()?))?;
        Some(&stage.image)
    }

    fn declare(&mut self, written: &UnescapedString<'_>) {
        for declaration in shlex::split(&written.value).unwrap_or_default() {
            let (name, default) = match declaration.split_once('=') {
                Some((name, default)) => (name, self.expand(default, written)),
                None => (&*declaration, self.global.get(&declaration).cloned().unwrap_or_default()),
            };
            let value = self.build.arguments.get(name).cloned().unwrap_or(default);
            if self.stages.is_empty() {
                self.global.insert(name.into(), value.clone());
            }
            self.local.insert(name.into(), value);
        }
    }

    /// Expands `text`, which is `written` or a part of it, with the stage's `ENV`s and `ARG`s.
    fn expand(&self, text: &str, written: &UnescapedString<'_>) -> Value<String> {
        let env = self.stages.last().map(|stage| &stage.image.process.variables.set);
        self.expand_with(text, written, |name| {
            env.and_then(|env| env.get(name)).or(self.local.get(name))
        })
    }

    fn expand_with<'v>(
        &self,
        text: &str,
        written: &UnescapedString<'_>,
        variable: impl Fn(&str) -> Option<&'v Value<String>>,
    ) -> Value<String> {
        let look_up = |name: &str| match variable(name) {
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
                (&list.span, list.value.iter().map(|word| word.value.to_string()).collect())
            }
            Written::Shell(line) => {
                (&line.span, ["/bin/sh", "-c", line.value].map(Into::into).into())
            }
            _ => return Value::Absent,
        };
        let command = Command { words, has_exec_form: true };
        Value::at(command, &self.source.at(span.clone()), Form::Literal)
    }

    fn copy(
        &self,
        image: &mut Image,
        options: &[Flag<'_>],
        from: &[Copied<'_>],
        to: &UnescapedString<'_>,
    ) {
        let place = self.source.at(to.span.clone());
        let files = &mut image.process.files;
        let written = self.expand(&to.value, to);
        let Some(path) = written.known().and_then(|to| within(image.process.folder.as_deref(), to))
        else {
            let doubt = Doubt::new(&place, "it is not known where this copies to");
            files.opaque.push(("/".into(), doubt));
            return;
        };
        let is_folder = from.len() > 1
            || to.value.ends_with(['/', '.'])
            || files.known.keys().any(|file| file.parent() == Some(&path));
        let target = Target { path, is_folder };
        let available = self.available(options);
        for source in from {
            let pattern = match source {
                Copied::Path(path) => self.expand(&path.value, path),
                Copied::HereDoc(text) => {
                    files.known.insert(target.path.clone(), Content::Text(text.value.to_string()));
                    continue;
                }
                _ => Value::Absent,
            };
            let Some(pattern) = pattern.known() else {
                let doubt = Doubt::new(&place, "it is not known what this copies");
                files.opaque.push((target.path.clone(), doubt));
                continue;
            };
            let pattern = normalize(&Path::new("/").join(pattern));
            if self.reading.names_the_app(file_name(&pattern)) && !is_folder {
                files.known.insert(target.path.clone(), Content::App);
            }
            target.receive(&pattern, &available, files);
        }
    }

    /// The files that a `COPY` with these options can take.
    fn available(&self, options: &[Flag<'_>]) -> Files {
        let from = options.iter().find(|option| option.name.value == "from");
        match from.and_then(|option| option.value.as_ref()) {
            Some(stage) => self
                .stage(&stage.value)
                .map(|image| image.process.files.clone())
                .unwrap_or_default(),
            None => self.context(),
        }
    }

    /// The files of the build's context, below `/`.
    fn context(&self) -> Files {
        let mut files = Files::default();
        for (path, content) in self.reading.copies(&self.build.context, Path::new("/")) {
            let relative = path.strip_prefix("/").unwrap_or(&path);
            if !self.ignored.matched_path_or_any_parents(relative, false).is_ignore() {
                files.known.insert(path, content);
            }
        }
        files
    }
}

/// Where a `COPY` copies to.
struct Target {
    path: PathBuf,
    is_folder: bool,
}

impl Target {
    /// Adds to `files` whatever `pattern` matches in `available`.
    fn receive(&self, pattern: &Path, available: &Files, files: &mut Files) {
        for (folder, doubt) in &available.opaque {
            if folder.starts_with(pattern) || pattern.starts_with(folder) {
                files.opaque.push((self.path.clone(), doubt.clone()));
            }
        }
        let Ok(glob) = glob::Pattern::new(&pattern.to_string_lossy()) else { return };
        let options = glob::MatchOptions { require_literal_separator: true, ..Default::default() };
        for (path, content) in &available.known {
            let Some(matched) =
                path.ancestors().find(|ancestor| glob.matches_path_with(ancestor, options))
            else {
                continue;
            };
            let path = match path.strip_prefix(matched) {
                Ok(below) if matched != path => self.path.join(below),
                _ if self.is_folder || matched != pattern => self.path.join(file_name(path)),
                _ => self.path.clone(),
            };
            files.known.insert(path, content.clone());
        }
    }
}

/// Reads the `.dockerignore` that applies to the Dockerfile `source`.
fn ignored_files(reading: &Reading<'_>, source: &Source, build: &Build) -> Gitignore {
    let own = PathBuf::from(format!("{}.dockerignore", source.name.display()));
    let shared = build.context.join(".dockerignore");
    let Ok(list) = reading.sources.open(&own).or_else(|_| reading.sources.open(&shared)) else {
        return Gitignore::empty();
    };
    let mut ignored = GitignoreBuilder::new("");
    for line in list.text.lines().map(str::trim) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (negation, pattern) = line.strip_prefix('!').map_or(("", line), |rest| ("!", rest));
        // Unlike git's, Docker's patterns all begin at the root.
        let pattern = pattern.trim_start_matches("./").trim_matches('/');
        // A line that is no valid pattern ignores nothing.
        let _ = ignored.add_line(None, &format!("{negation}/{pattern}"));
    }
    ignored.build().unwrap_or_else(|_| Gitignore::empty())
}

fn writes_settings(command: &str) -> bool {
    let copies = matches!(command.split_whitespace().next(), Some("cp" | "mv" | "ln" | "install"));
    (copies || command.contains('>')) && command.contains("igo") && command.contains(".toml")
}
