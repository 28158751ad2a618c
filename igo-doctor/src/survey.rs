//! Finding the deployment files, by their content.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    rc::Rc,
    sync::LazyLock,
};

use anyhow::{Context, Result};
use igo_project::unignored_files;
use regex::Regex;

use crate::{
    finding::{Finding, Verdict},
    source::{Place, STANDARD_INPUT, Source, Sources, file_name},
};

/// How much of the start of a file is read to detect its kind.
const SAMPLE_BYTES: u64 = 256 << 10;
/// Extensions of source code and prose. Such files may quote a deployment file but never are one.
const SKIPPED_EXTENSIONS: &str =
    "rs md rst txt adoc html css sql lock patch diff sh py go snap log svg";

/// The folders at a project's root that hold other people's files, or the output of a build.
const FOREIGN_FOLDERS: [&str; 3] = ["third_party", "vendor", "target"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Dockerfile,
    Compose,
    Kubernetes,
    Kustomization,
    Unit,
    Ecosystem,
}

/// How one kind of file is recognized.
struct Pattern {
    kind: Kind,
    content: Regex,
    usual_name: Regex,
}

static PATTERNS: LazyLock<[Pattern; 6]> = LazyLock::new(|| {
    let pattern = |kind, content: &str, usual_name: &str| Pattern {
        kind,
        content: Regex::new(content).unwrap(),
        usual_name: Regex::new(usual_name).unwrap(),
    };
    let top_key = |key| format!(r#"(?m)^(?:{key}|[\s{{]*"{key}")\s*:"#);
    [
        pattern(
            Kind::Kustomization,
            r"(?m)^kind: *(Kustomization|Component)\b",
            r"(^|/)(kustomization\.ya?ml|Kustomization)$",
        ),
        pattern(Kind::Kubernetes, &top_key("apiVersion"), r"^(deploy|k8s|kubernetes)/.*\.ya?ml$"),
        pattern(Kind::Compose, &top_key("services"), r"compose[^/]*\.ya?ml$"),
        pattern(Kind::Unit, r"(?m)^\[(Service|Socket)\]", r"\.service$"),
        pattern(
            Kind::Dockerfile,
            r"\A(\s*(#|(?i:ARG) ).*\n)*\s*(?i:FROM) +\S+( +\S+){0,3}\s*\n",
            r"(^|[/.])(Docker|Container)file$",
        ),
        pattern(
            Kind::Ecosystem,
            r#"(?ms)(exports|export default|^[\s{]*"?apps).*\bapps\b.*\bscript\b|^[\s{]*"?apps"?\s*:.*\bscript\b"#,
            r"(^|/)(ecosystem|pm2)[^/]*\.([cm]?js|json|ya?ml)$",
        ),
    ]
});

#[derive(Default)]
pub(crate) struct Survey {
    /// Every file of the project that git does not ignore.
    pub(crate) files: Vec<PathBuf>,
    pub(crate) found: Vec<DeploymentFile>,
    /// The files that the search has met, and for which there is no reader.
    pub(crate) others: Vec<PathBuf>,
    /// The files that were asked for by name, and for which there is no reader.
    pub(crate) unknown: Vec<PathBuf>,
    /// The folders of the Helm charts that are not inside another.
    pub(crate) charts: Vec<PathBuf>,
    pub(crate) findings: Vec<Finding>,
}

pub(crate) struct DeploymentFile {
    pub(crate) kind: Kind,
    pub(crate) source: Rc<Source>,
    /// False for a Dockerfile that is read only to learn about the image.
    pub(crate) is_judged: bool,
}

/// How the survey came upon a file.
#[derive(Clone, Copy, PartialEq)]
enum Via {
    CommandLine,
    Search,
}

impl Survey {
    /// Searches `paths`, or the whole project if `paths` is empty.
    pub(crate) fn of(sources: &Sources, paths: &[PathBuf]) -> Result<Self> {
        let mut survey = Self { files: walk(sources, &sources.root), ..Self::default() };
        if paths.is_empty() {
            let mut files = survey.files.clone();
            files.retain(|name| !is_foreign(name));
            survey.search(sources, &files);
            return Ok(survey);
        }
        let mut in_folders = Vec::new();
        for path in paths {
            if path == Path::new(STANDARD_INPUT) {
                survey.add_standard_input(sources)?;
            } else if path.is_dir() {
                in_folders.extend(walk(sources, &path.canonicalize()?));
            } else {
                survey.add_named_file(sources, path)?;
            }
        }
        survey.search(sources, &in_folders);
        survey.add_other_dockerfiles(sources);
        Ok(survey)
    }

    fn add_standard_input(&mut self, sources: &Sources) -> Result<()> {
        let source = sources.standard_input().context("cannot read standard input")?;
        let kind = by_content(&source.text)
            .context("standard input holds no deployment that the doctor knows")?;
        self.found.push(DeploymentFile { kind, source, is_judged: true });
        Ok(())
    }

    fn add_named_file(&mut self, sources: &Sources, path: &Path) -> Result<()> {
        let absolute = path.canonicalize().with_context(|| path.display().to_string())?;
        let name = sources.name_of(&absolute);
        if !self.look_at(sources, &name, Via::CommandLine) {
            self.unknown.push(name);
        }
        Ok(())
    }

    /// Looks at each of `files`, except the parts of a Helm chart.
    fn search(&mut self, sources: &Sources, files: &[PathBuf]) {
        let chart_files = files.iter().filter(|name| file_name(name) == "Chart.yaml");
        let charts: Vec<_> = chart_files.filter_map(|name| name.parent()).collect();
        for chart in &charts {
            let is_nested = charts.iter().any(|outer| outer != chart && chart.starts_with(outer));
            if !is_nested {
                self.charts.push(chart.to_path_buf());
            }
        }
        let is_in_chart = |name: &Path| {
            let parts = ["templates", "charts", "crds", "Chart.yaml", "values.yaml"];
            charts.iter().any(|chart| parts.iter().any(|part| name.starts_with(chart.join(part))))
        };
        for name in files.iter().filter(|name| !is_in_chart(name)) {
            if !self.look_at(sources, name, Via::Search) {
                self.others.push(name.clone());
            }
        }
    }

    /// Adds the project's Dockerfiles, since the files that were asked for may run their images.
    fn add_other_dockerfiles(&mut self, sources: &Sources) {
        for name in &self.files {
            if by_name(name) == Some(Kind::Dockerfile)
                && !is_foreign(name)
                && self.found.iter().all(|file| file.source.name != *name)
                && let Ok(source) = sources.open(name)
            {
                self.found.push(DeploymentFile {
                    kind: Kind::Dockerfile,
                    source,
                    is_judged: false,
                });
            }
        }
    }

    /// Records the file if there is a reader for it, and returns whether there is one.
    fn look_at(&mut self, sources: &Sources, name: &Path, via: Via) -> bool {
        let extension = name.extension().unwrap_or_default();
        if via == Via::Search && SKIPPED_EXTENSIONS.split(' ').any(|skipped| extension == skipped) {
            return false;
        }
        let promised = by_name(name);
        let kind = match promised {
            Some(Kind::Kustomization) => promised,
            _ => by_content(&sample(&sources.root.join(name))).or(promised),
        };
        if kind.is_none() && via == Via::Search {
            return false;
        }
        match (kind, sources.open(name)) {
            (Some(kind), Ok(source)) => {
                self.found.push(DeploymentFile { kind, source, is_judged: true })
            }
            (None, Ok(_)) => return false,
            (_, Err(error)) => {
                let is_expected = promised.is_some() || via == Via::CommandLine;
                let verdict = if is_expected { Verdict::Wrong } else { Verdict::NotChecked };
                let what = format!("it cannot be read: {}", error.root_cause());
                self.findings.push(Finding::new(verdict, "file", &Place::of_file(name), what));
            }
        }
        true
    }
}

fn is_foreign(name: &Path) -> bool {
    FOREIGN_FOLDERS.iter().any(|folder| name.starts_with(folder))
}

/// Returns the start of a file, or as much of that as can be read.
pub(crate) fn sample(path: &Path) -> String {
    let mut bytes = Vec::new();
    // A file that cannot be read is recognized by its name alone.
    let _ = File::open(path).and_then(|file| file.take(SAMPLE_BYTES).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

fn by_content(text: &str) -> Option<Kind> {
    PATTERNS.iter().find(|pattern| pattern.content.is_match(text)).map(|pattern| pattern.kind)
}

/// Detects the kind from the path. The Kubernetes pattern goes by the folder, which says less than
/// the file's own name, so it has the lowest priority.
fn by_name(name: &Path) -> Option<Kind> {
    let name = name.to_string_lossy();
    let matching = PATTERNS.iter().filter(|pattern| pattern.usual_name.is_match(&name));
    matching.map(|pattern| pattern.kind).min_by_key(|kind| *kind == Kind::Kubernetes)
}

fn walk(sources: &Sources, folder: &Path) -> Vec<PathBuf> {
    unignored_files(folder).map(|entry| sources.name_of(entry.path())).collect()
}
