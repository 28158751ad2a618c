//! The rules. They read only the model, so each applies to every process manager.

mod command;
mod manager;
mod ports;
mod probes;
mod settings;
mod stop;

use std::path::PathBuf;

use igo_project::{Feature, Project};

use self::{command::Launch, settings::Effective};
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
    let is_service = !deployment.is_one_shot && launch != Launch::Script;
    let Some(settings) = judge.settings(&process, is_service).filter(|_| is_service) else {
        return (judge.findings, None);
    };
    judge.stop_signal();
    judge.grace(&settings);
    judge.routes(&settings);
    judge.probes(&settings);
    judge.manager(&settings);
    (judge.findings, settings.port("http").ok().flatten())
}

impl Judge<'_> {
    fn say(
        &mut self,
        verdict: Verdict,
        rule: &'static str,
        place: &Place,
        what: impl Into<String>,
        why: &str,
    ) {
        self.findings.push(Finding::new(verdict, rule, place, what).because(why));
    }

    fn sound(&mut self, rule: &'static str, place: &Place, what: impl Into<String>) {
        self.say(Verdict::Sound, rule, place, what, "");
    }

    fn not_checked(&mut self, rule: &'static str, what: &str, doubt: &Doubt) {
        self.findings.push(Finding::not_checked(rule, what, doubt));
    }

    fn serves_http(&self) -> bool {
        self.project.has(Feature::Http)
    }

    /// Finds the project's file with the same file name as `path`. A file at the project's root is
    /// preferred. Otherwise there must be exactly one match.
    fn find_by_file_name(&self, path: &std::path::Path) -> Option<Content> {
        let found: Vec<_> =
            self.files.iter().filter(|file| file_name(file) == file_name(path)).collect();
        let at_root = found.iter().find(|file| file.components().count() == 1);
        at_root
            .or(found.first().filter(|_| found.len() == 1))
            .map(|file| Content::Project((*file).clone()))
    }

    /// Returns the file that the process finds at `path`. On a host, the project's file with the
    /// same name is assumed to be there, unless `path` is directly in `/`, where nobody puts a
    /// service's files.
    fn content(&self, files: &Files, path: &std::path::Path) -> Result<Option<Content>, Doubt> {
        let by_hand = || {
            self.find_by_file_name(path).filter(|_| files.is_host && path.components().count() > 2)
        };
        Ok(files.get(path)?.cloned().or_else(by_hand))
    }

    fn open(&self, content: &Content) -> Option<std::rc::Rc<Source>> {
        match content {
            Content::Project(name) => self.sources.open(name).ok(),
            Content::Text(text) => Some(
                Source { name: self.deployment.place.source.name.clone(), text: text.clone() }
                    .into(),
            ),
            Content::App => None,
        }
    }
}
