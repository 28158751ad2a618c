//! A Dockerfile's stages, and what each inherits.

use std::{collections::BTreeMap, path::Path, rc::Rc};

use anyhow::{Context, Result};
use ignore::gitignore::Gitignore;
use parse_dockerfile::{
    Command as Written, Flag, FromInstruction, HealthcheckArguments, Instruction, RunInstruction,
    Source as Copied, UnescapedString,
};

use super::files::{self, Target, ignored_files};
use crate::{
    format::interpolate::{Lookup, expand},
    model::{Command, Content, Doubt, Files, Form, Process, Programs, Value, Variables},
    read::{
        Reading,
        image::{Build, Image},
    },
    source::{Source, within},
};

/// Works out the image that a Dockerfile builds.
pub(in crate::read) fn build(
    reading: &Reading<'_>,
    source: &Rc<Source>,
    build: &Build,
) -> Result<Image> {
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
                let programs = Programs { base: base.known().cloned(), ..Programs::default() };
                let process = Process {
                    folder: Some("/".into()),
                    programs: Some(programs),
                    ..Process::default()
                };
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
            Instruction::Env(env) => self.assign(&mut image.process.variables, &env.arguments),
            Instruction::Label(label) => self.assign(&mut image.labels, &label.arguments),
            Instruction::Healthcheck(check) => {
                image.health_check = match &check.arguments {
                    HealthcheckArguments::Cmd { arguments, .. } => self.command(arguments),
                    _ => Value::Absent,
                };
            }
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

    /// Reads both forms of `ENV` and `LABEL`: `NAME value`, and any number of `NAME=value`.
    fn assign(&self, variables: &mut Variables, written: &UnescapedString<'_>) {
        let pairs = match written.value.split_once([' ', '\t']) {
            Some((name, value)) if !name.contains('=') => {
                vec![format!("{name}={}", value.trim().trim_matches('"'))]
            }
            _ => shlex::split(&written.value).unwrap_or_default(),
        };
        for (name, value) in pairs.iter().filter_map(|pair| pair.split_once('=')) {
            variables.insert(name, self.expand(value, written));
        }
    }

    fn run(&self, image: &mut Image, run: &RunInstruction<'_>) {
        let place = self.source.at(run.run.span.clone());
        if let Some(command) = self.command(&run.arguments).known() {
            let line = command.words.join(" ");
            files::run(line.trim_start_matches("/bin/sh -c "), &place, &mut image.process);
        }
        for document in &run.here_docs {
            files::run(&document.value, &place, &mut image.process);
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
            Written::Shell(line) => (&line.span, Command::in_shell(line.value).words),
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
        let process = &mut image.process;
        let written = self.expand(&to.value, to);
        let Some(path) = written.known().and_then(|to| within(process.folder.as_deref(), to))
        else {
            let doubt = Doubt::new(&place, "it is not known where this copies to");
            process.files.opaque.push(("/".into(), doubt));
            return;
        };
        let is_folder =
            from.len() > 1 || to.value.ends_with(['/', '.']) || files::has_folder(process, &path);
        let target = Target { path, is_folder };
        let available = self.available(options);
        for source in from {
            let pattern = match source {
                Copied::Path(path) => self.expand(&path.value, path),
                Copied::HereDoc(text) => {
                    let content = Content::Text(text.value.to_string());
                    process.files.known.insert(target.path.clone(), content);
                    continue;
                }
                _ => Value::Absent,
            };
            if let Some(pattern) = pattern.known() {
                target.receive(self.reading, pattern, &available, process);
            } else {
                let doubt = Doubt::new(&place, "it is not known what this copies");
                process.files.opaque.push((target.path.clone(), doubt));
            }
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
