//! The readers. Each interprets its files as the real tool would, and returns the app's
//! deployments.

mod compose;
mod dockerfile;
mod image;
mod kubernetes;
mod kustomize;
mod manifests;
mod pm2;
mod pod;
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
    model::{Command, Content, Deployment, Doubt, Files, Form, Value},
    source::{Place, Source, Sources, file_name},
    survey::{Kind, Survey},
};
use crate::format::{Data, Node};

/// The state that all readers share.
pub(super) struct Reading<'a> {
    project: &'a Project,
    sources: &'a Sources,
    survey: &'a Survey,
    /// Findings about files that could not be read in full.
    findings: RefCell<Vec<Finding>>,
}

pub(super) fn deployments(
    project: &Project,
    sources: &Sources,
    survey: &Survey,
) -> (Vec<Deployment>, Vec<Finding>) {
    let reading = Reading { project, sources, survey, findings: RefCell::default() };
    let image = dockerfile::project_image(&reading);
    let mut found = compose::read(&reading, &image);
    found.extend(kubernetes::read(&reading, &image));
    found.extend(dockerfile::read(&reading, &found));
    found.extend(systemd::read(&reading));
    found.extend(pm2::read(&reading));
    (found, reading.findings.take())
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

    fn give_up(&self, place: &Place, what: &str, why: impl Into<String>) {
        self.report(Finding::not_checked("file", what, &Doubt::new(place, why)));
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
    /// bind mount or a `COPY` does.
    fn copies(&self, from: &Path, to: &Path) -> Vec<(PathBuf, Content)> {
        let copy = |file: &PathBuf| {
            let path = to.join(file.strip_prefix(from).ok()?).components().collect();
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
            Value::at(Command { words, has_exec_form: false }, &origin.place, Form::Derived)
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
    words.read("a command", |words| Some(Command { words, has_exec_form: false }))
}
