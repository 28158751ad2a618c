//! The readers. Each interprets its files as the real tool would, and returns the app's
//! deployments.

mod compose;
mod dockerfile;
mod health;
mod image;
mod kill;
mod kubernetes;
mod pm2;
mod proxy;
mod systemd;

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::Result;
use igo_project::{Project, kube_name};

use super::{
    finding::Finding,
    lookalike::Lookalikes,
    model::{Command, Content, Deployment, Files, Form, Value},
    source::{Place, Source, Sources, file_name},
    survey::{Kind, Survey},
};
use crate::format::{Data, Node};

/// The state that all readers share.
pub(super) struct Reading<'a> {
    project: &'a Project,
    sources: &'a Sources,
    survey: &'a Survey,
    lookalikes: &'a Lookalikes,
    /// Findings about files that could not be read in full.
    findings: RefCell<Vec<Finding>>,
    /// The files in which their reader has found nothing that it knows.
    passed_over: RefCell<Vec<Rc<Source>>>,
}

pub(super) fn deployments(
    project: &Project,
    sources: &Sources,
    survey: &Survey,
    lookalikes: &Lookalikes,
) -> (Vec<Deployment>, Vec<Finding>) {
    let reading = Reading {
        project,
        sources,
        survey,
        lookalikes,
        findings: RefCell::default(),
        passed_over: RefCell::default(),
    };
    let image = dockerfile::project_image(&reading);
    let mut found = compose::read(&reading, &image);
    found.extend(kubernetes::read(&reading, &image));
    found.extend(dockerfile::read(&reading, &found));
    found.extend(systemd::read(&reading));
    found.extend(pm2::read(&reading));

    let mut findings = reading.findings.take();
    for source in reading.passed_over.take() {
        if findings.iter().all(|finding| finding.place.source.name != source.name) {
            findings.extend(lookalikes.finding(&source.name, &source.text));
        }
    }
    (found, findings)
}

impl Reading<'_> {
    /// The files of one kind that are to be judged.
    fn files(&self, kind: Kind) -> Vec<Rc<Source>> {
        let found = self.survey.found.iter().filter(|file| file.kind == kind && file.is_judged);
        found.map(|file| file.source.clone()).collect()
    }

    fn report(&self, finding: Finding) {
        self.findings.borrow_mut().push(finding);
    }

    /// Lists something that runs the app as not checked. `advice` may be empty.
    fn give_up(&self, place: &Place, what: &str, advice: impl AsRef<str>) {
        self.report(self.lookalikes.not_checked(place, what, advice.as_ref()));
    }

    /// Treats `source` like a file for which there is no reader.
    fn pass_over(&self, source: &Rc<Source>) {
        self.passed_over.borrow_mut().push(source.clone());
    }

    /// Lists `node`, which its reader does not take for the app, if its own `name` or that of its
    /// image, its chart or its script is much like the app's.
    fn doubt_namesake(&self, name: &str, node: &Node) {
        let resembles = |word: &str| self.lookalikes.resembles_the_app(word);
        let runs_namesake = node.descendants().iter().any(|(key, value)| {
            matches!(key.as_str(), "image" | "repository" | "chart" | "script")
                && resembles(value.word())
        });
        if runs_namesake || resembles(name) {
            let what = "this may run the app, in a way that the doctor does not know";
            let advice = "A container is checked if it has the app's name or sets IGO_ENV.";
            self.give_up(&node.place, what, advice);
        }
    }

    /// Returns the parsed value, or reports the error. A file that cannot be parsed is reported as
    /// wrong, or as not checked if it is a template.
    fn parsed<T>(&self, source: &Rc<Source>, outcome: Result<T>) -> Option<T> {
        let error = match outcome {
            Ok(parsed) => return Some(parsed),
            Err(error) => error,
        };
        let is_template = ["{{", "{%", "<%"].iter().any(|mark| source.text.contains(mark));
        if is_template {
            let why = "Pipe the result to `igo doctor -`.";
            self.give_up(&source.top(), "a template has to be rendered", why);
        } else {
            self.report(Finding::wrong("file", &source.top(), format!("{error:#}")));
        }
        None
    }

    /// Whether `text`, such as a path or an image, has the project's name as its last part.
    fn names_the_app(&self, text: &str) -> bool {
        let name = file_name(text).split([':', '@']).next().unwrap_or_default();
        kube_name(name) == kube_name(&self.project.name)
    }

    /// Returns the files that result from copying the project's file or folder `from` to `to`, as a
    /// bind mount or a `COPY` does. `from` may be above the project, as a workspace's root is.
    fn copies(&self, from: &Path, to: &Path) -> Vec<(PathBuf, Content)> {
        let root = &self.sources.root;
        let from = root.join(from);
        let copy = |file: &PathBuf| {
            let path = to.join(root.join(file).strip_prefix(&from).ok()?).components().collect();
            Some((path, Content::Project(file.clone())))
        };
        self.survey.files.iter().filter_map(copy).collect()
    }

    /// The file system of a host, to which the project's files are copied manually.
    fn host_files(&self) -> Files {
        Files { is_host: true, ..Files::default() }
    }
}

/// Returns the candidates with the highest score, unless that score is 0. Callers give a candidate
/// that names the app a higher score than one that only resembles it.
fn likeliest<T>(candidates: Vec<(u8, T)>) -> Vec<T> {
    let best = candidates.iter().map(|(score, _)| *score).max().unwrap_or(0).max(1);
    candidates
        .into_iter()
        .filter(|(score, _)| *score >= best)
        .map(|(_, candidate)| candidate)
        .collect()
}

/// A container's command, from its entry point and its arguments.
fn join_command(entrypoint: Value<Command>, arguments: Value<Command>) -> Value<Command> {
    match (entrypoint, arguments) {
        (Value::Known(first, _), arguments) if first.words.is_empty() => arguments,
        (Value::Known(first, origin), Value::Known(rest, _)) if !rest.words.is_empty() => {
            let words = [first.words, rest.words].concat();
            Value::at(Command::new(words), &origin.place, Form::Derived)
        }
        (Value::Known(..), Value::Unknown(doubt)) => Value::Unknown(doubt),
        (entrypoint, arguments) => entrypoint.or(arguments),
    }
}

/// A command that is written as a list, or as one text that is split as a shell would split it.
fn command_of(node: Option<Node>) -> Value<Command> {
    let Some(node) = node else { return Value::Absent };
    let words = match &node.data {
        // An unknown word may be an irrelevant argument, so it does not make the whole command
        // unknown.
        Data::List(items) => {
            let words = items
                .iter()
                .map(|item| item.scalar().known().cloned().unwrap_or("$unknown".into()));
            Value::at(words.collect(), &node.place, Form::Derived)
        }
        _ => node.scalar().read("a command", |text| shlex::split(&text)),
    };
    words.read("a command", |words| Some(Command::new(words)))
}
