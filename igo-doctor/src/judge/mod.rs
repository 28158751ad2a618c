//! The rules. They read only the model, so each applies to every process manager.

mod code;
mod command;
mod delay;
mod effective;
mod grpc;
mod manager;
mod ports;
mod probes;
mod programs;
mod settings;
mod stop;
mod unit;

use std::{
    path::{Path, PathBuf},
    rc::Rc,
};

use igo_project::{Feature, Project};

use self::{command::Launch, effective::Effective};
use super::{
    finding::{Finding, Verdict},
    model::{Content, Deployment, Doubt, Files},
    source::{Place, Source, Sources, file_name},
};

/// Applies the rules to one deployment, and collects the findings.
pub(super) struct Judge<'a> {
    project: &'a Project,
    sources: &'a Sources,
    /// Every file of the project.
    files: &'a [PathBuf],
    deployment: &'a Deployment,
    findings: Vec<Finding>,
}

/// Returns the findings, and the app's HTTP port if that is known.
pub(super) fn judge(
    project: &Project,
    sources: &Sources,
    files: &[PathBuf],
    deployment: &Deployment,
) -> (Vec<Finding>, Option<u16>) {
    let mut judge = Judge { project, sources, files, deployment, findings: Vec::new() };
    let mut process = deployment.process.clone();
    let launch = judge.command(&mut process);
    let is_service = !deployment.is_one_shot && !matches!(launch, Launch::Script);
    let settings = judge.settings(&process, is_service);
    let Some(settings) = settings.filter(|_| is_service) else {
        return (judge.findings, None);
    };
    judge.side_commands();
    judge.stop_signal();
    judge.grace(&settings);
    judge.routes(&settings);
    judge.probes(&settings);
    judge.manager(&settings);
    (judge.findings, settings.port("http").ok().flatten())
}

impl Judge<'_> {
    fn report(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    fn sound(&mut self, rule: &'static str, place: &Place, what: impl Into<String>) {
        self.report(Finding::new(Verdict::Sound, rule, place, what));
    }

    fn not_checked(&mut self, rule: &'static str, what: &str, doubt: &Doubt) {
        self.report(Finding::not_checked(rule, what, doubt));
    }

    fn serves_http(&self) -> bool {
        self.project.has(Feature::Http)
    }

    /// Finds the project's file with the same file name as `path`. A file at the project's root is
    /// preferred. Otherwise there must be exactly one match.
    fn find_by_file_name(&self, path: &Path) -> Option<Content> {
        let found: Vec<_> =
            self.files.iter().filter(|file| file_name(file) == file_name(path)).collect();
        let file = match found[..] {
            [only] => only,
            _ => found.into_iter().find(|file| file.components().count() == 1)?,
        };
        Some(Content::Project(file.clone()))
    }

    /// Returns the file that the process finds at `path`. On a host, the project's file with the
    /// same name is assumed to be there, unless `path` is directly in `/`, where nobody puts a
    /// service's files.
    fn content(&self, files: &Files, path: &Path) -> Result<Option<Content>, Doubt> {
        Ok(match files.get(path)? {
            Some(content) => Some(content.clone()),
            None if files.is_host && path.components().count() > 2 => self.find_by_file_name(path),
            None => None,
        })
    }

    fn open(&self, content: &Content) -> Option<Rc<Source>> {
        match content {
            Content::Project(name) => self.sources.open(name).ok(),
            Content::Text(text) => {
                let name = self.deployment.place.source.name.clone();
                Some(Rc::new(Source { name, text: text.clone() }))
            }
            Content::App => None,
        }
    }
}
