//! The examination of one file, and the checks that every kind of file shares.

use std::{collections::BTreeMap, fmt::Display, net::IpAddr, ops::Range, time::Duration};

use anyhow::Result;

use crate::{
    features::Feature,
    project::{Project, kube_name},
    settings::Settings,
};

pub(super) type Variables = BTreeMap<String, String>;
pub(super) type Fix = Option<Vec<Edit>>;

/// New text for a range of the file's bytes.
pub(super) struct Edit {
    pub(super) range: Range<usize>,
    pub(super) text: String,
}

pub(super) fn replace(range: Range<usize>, text: impl Display) -> Fix {
    Some(vec![Edit { range, text: text.to_string() }])
}

pub(super) fn insert(at: usize, text: impl Display) -> Fix {
    replace(at..at, text)
}

pub(super) struct Finding {
    pub(super) at: usize,
    pub(super) what: String,
    pub(super) why: &'static str,
    pub(super) fix: Fix,
    /// Otherwise a note, which fails nothing.
    pub(super) is_problem: bool,
}

pub(super) struct Exam<'a> {
    pub(super) project: &'a Project,
    pub(super) text: &'a str,
    /// What the Dockerfile sets, and so every container starts with.
    pub(super) image: &'a mut Variables,
    findings: Vec<Finding>,
    runs_the_app: bool,
}

impl<'a> Exam<'a> {
    pub(super) fn new(project: &'a Project, text: &'a str, image: &'a mut Variables) -> Self {
        Self { project, text, image, findings: Vec::new(), runs_the_app: false }
    }

    pub(super) fn finish(mut self) -> Option<Vec<Finding>> {
        self.findings.sort_by_key(|finding| finding.at);
        (self.runs_the_app || !self.findings.is_empty()).then_some(self.findings)
    }

    pub(super) fn problem(&mut self, at: usize, what: String, why: &'static str, fix: Fix) {
        self.findings.push(Finding { at, what, why, fix, is_problem: true });
    }

    pub(super) fn note(&mut self, at: usize, what: String, why: &'static str) {
        self.findings.push(Finding { at, what, why, fix: None, is_problem: false });
    }

    pub(super) fn unreadable(&mut self, at: usize, what: &str) {
        self.note(at, format!("cannot read {what}"), "Check it by hand.");
    }

    pub(super) fn serves_http(&self) -> bool {
        self.project.has(Feature::Http)
    }

    /// Whether `text`, such as a path or an image, has the project's name as its last part.
    pub(super) fn names_the_app(&self, text: &str) -> bool {
        let last = text.rsplit('/').next().unwrap_or(text);
        let name = last.split([':', '@']).next().unwrap_or(last);
        kube_name(name) == kube_name(&self.project.name)
    }

    /// The settings that the app gets from `variables`, which should name a real environment.
    pub(super) fn settings(&mut self, at: usize, mut variables: Variables) -> Result<Settings> {
        self.runs_the_app = true;
        let environment = variables.entry("IGO_ENV".into()).or_default();
        if matches!(environment.as_str(), "" | "development" | "test") {
            let why = "The app would start without igo.production.toml, and so without its delay.";
            self.problem(at, "IGO_ENV is not set to production".into(), why, None);
            *environment = "production".into();
        } else if environment.contains('$') {
            *environment = "production".into();
        }
        // That path is the server's, and values that the manager fills in are unknown here.
        variables.retain(|name, value| name != "IGO_CONFIG" && !value.contains('$'));
        Settings::with(&self.project.root, variables)
    }

    /// The same for a container, whose own `variables` overrule the image's.
    pub(super) fn container_settings(
        &mut self,
        at: usize,
        variables: Variables,
    ) -> Result<Settings> {
        self.settings(at, self.image.clone().into_iter().chain(variables).collect())
    }

    /// `allowed` is how long the manager waits before SIGKILL, by the setting named `key`.
    pub(super) fn kill_time(
        &mut self,
        at: usize,
        key: &str,
        (allowed, needed): (Duration, Duration),
        fix: Fix,
    ) {
        if allowed < needed {
            let what = format!("{key} allows {allowed:?}, and the kill time is {needed:?}");
            let why =
                "The app could be killed in its shutdown, with requests, jobs and the hook cut.";
            self.problem(at, what, why, fix);
        }
    }

    pub(super) fn stop_signal(&mut self, value: Range<usize>, signal: &str) {
        if !matches!(signal.trim_start_matches("SIG"), "TERM" | "INT" | "15" | "2") {
            let why = "Only SIGTERM and SIGINT begin a shutdown. Any other signal just kills.";
            let what = format!("the stop signal is {signal}");
            self.problem(value.start, what, why, replace(value, "SIGTERM"));
        }
    }

    /// `section` is `http` or `admin`.
    pub(super) fn reachable(&mut self, at: usize, settings: &Settings, section: &str) {
        let host = settings.get(&format!("{section}.host"));
        if host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
            let why = "Nothing outside the container can reach it. Set it to 0.0.0.0.";
            self.problem(at, format!("{section}.host is {host}"), why, None);
        }
    }
}

/// Each line with its place, and with the lines that a final backslash joins to it.
pub(super) fn logical_lines(text: &str) -> Vec<(usize, &str)> {
    let (mut lines, mut start, mut end) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n') {
        let is_comment = line.trim_start().starts_with(['#', ';']);
        let continues = if is_comment { start < end } else { line.trim_end().ends_with('\\') };
        end += line.len();
        if !continues || end == text.len() {
            let whole = text[start..end].trim_start();
            lines.push((end - whole.len(), whole.trim_end()));
            start = end;
        }
    }
    lines
}

/// Reads `A=1 "B=two words"`.
pub(super) fn assignments(text: &str) -> impl Iterator<Item = (String, String)> {
    let words = shlex::split(text).into_iter().flatten();
    words.filter_map(|word| word.split_once('=').map(|(name, value)| (name.into(), value.into())))
}
