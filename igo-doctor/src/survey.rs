//! Finding the deployment files, by their content.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    rc::Rc,
    sync::LazyLock,
};

use anyhow::{Result, ensure};
use igo_project::unignored_files;
use regex::Regex;

use crate::{
    finding::{Finding, Verdict},
    source::{Place, Source, Sources, file_name},
};

/// How much of the start of a file is read to detect its kind.
const SAMPLE_BYTES: u64 = 256 << 10;
/// Extensions of source code and prose. Such files may quote a deployment file but never are one.
const SKIPPED_EXTENSIONS: &str =
    "rs md rst txt adoc html css sql lock patch diff sh py go snap log svg";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Dockerfile,
    Compose,
    Kubernetes,
    Kustomization,
    Unit,
    Ecosystem,
}

/// For each kind of file, a pattern for its content and a pattern for its usual names.
static KIND_PATTERNS: LazyLock<Vec<(Kind, Regex, Regex)>> = LazyLock::new(|| {
    let key = |key| format!(r#"(?m)^(?:{key}|[\s{{]*"{key}")\s*:"#);
    [
        (Kind::Kustomization, r"(?m)^kind: *(Kustomization|Component)\b".into(), r"(^|/)(kustomization\.ya?ml|Kustomization)$"),
        (Kind::Kubernetes, key("apiVersion"), r"^(deploy|k8s|kubernetes)/.*\.ya?ml$"),
        (Kind::Compose, key("services"), r"compose[^/]*\.ya?ml$"),
        (Kind::Unit, r"(?m)^\[(Service|Socket)\]".into(), r"\.service$"),
        (Kind::Dockerfile, r"\A(\s*(#|(?i:ARG) ).*\n)*\s*(?i:FROM) +\S+( +\S+){0,3}\s*\n".into(), r"(^|[/.])(Docker|Container)file$"),
        (Kind::Ecosystem, r#"(?ms)(exports|export default|^[\s{]*"?apps).*\bapps\b.*\bscript\b|^[\s{]*"?apps"?\s*:.*\bscript\b"#.into(), r"(^|/)(ecosystem|pm2)[^/]*\.([cm]?js|json|ya?ml)$"),
    ]
    .map(|(kind, content, name): (_, String, _)| (kind, Regex::new(&content).unwrap(), Regex::new(name).unwrap()))
    .into()
});

/// The files of platforms that the doctor has no reader for.
static UNSUPPORTED_FILES: LazyLock<Regex> = LazyLock::new(|| {
    let names = r"Procfile|fly\.toml|render\.yaml|railway\.(json|toml)|task-?def[^/]*\.json";
    Regex::new(&format!(r"(^|/)({names}|[^/]*\.(nomad|nomad\.hcl|jsonnet|container))$")).unwrap()
});

#[derive(Default)]
pub(crate) struct Survey {
    /// Every file of the project that git does not ignore.
    pub(crate) files: Vec<PathBuf>,
    /// The deployment files, and whether each is to be checked. Those that are not checked are
    /// Dockerfiles, which are read only to learn about the image.
    pub(crate) found: Vec<(Kind, Rc<Source>, bool)>,
    pub(crate) findings: Vec<Finding>,
}

impl Survey {
    /// Searches `paths`, or the whole project if `paths` is empty.
    pub(crate) fn of(sources: &Sources, paths: &[PathBuf]) -> Result<Self> {
        let mut survey = Self { files: walk(sources, &sources.root), ..Self::default() };
        let mut asked = if paths.is_empty() { survey.files.clone() } else { Vec::new() };
        for path in paths {
            if path == Path::new("-") {
                let source = sources
                    .standard_input()
                    .map_err(|it| it.context("cannot read standard input"))?;
                let kind = by_content(&source.text);
                ensure!(kind.is_some(), "standard input holds no deployment that the doctor knows");
                survey.found.extend(kind.map(|kind| (kind, source, true)));
            } else if path.is_dir() {
                asked.extend(walk(sources, &path.canonicalize()?));
            } else {
                let whole = path
                    .canonicalize()
                    .map_err(|it| anyhow::anyhow!("{}: {it}", path.display()))?;
                if !survey.look_at(sources, &sources.name_of(&whole), true) {
                    let what = "this is no deployment file that the doctor knows";
                    survey.findings.push(Finding::new(
                        Verdict::NotChecked,
                        "file",
                        &Place::of_file(path),
                        what,
                    ));
                }
            }
        }

        let charts = asked
            .iter()
            .filter(|name| file_name(name) == "Chart.yaml")
            .filter_map(|it| it.parent());
        let charts: Vec<_> = charts.collect();
        for chart in charts
            .iter()
            .filter(|it| !charts.iter().any(|outer| outer != *it && it.starts_with(outer)))
        {
            let place = Place::of_file(&chart.join("Chart.yaml"));
            let why = format!("Run `helm template ./{} | igo doctor -`.", chart.display());
            let what = "a Helm chart has to be rendered";
            survey
                .findings
                .push(Finding::new(Verdict::NotChecked, "file", &place, what).because(why));
        }
        let is_in_chart = |name: &Path| {
            let parts = ["templates", "charts", "crds", "Chart.yaml", "values.yaml"];
            charts.iter().any(|chart| parts.iter().any(|part| name.starts_with(chart.join(part))))
        };
        for name in asked.iter().filter(|name| !is_in_chart(name)) {
            survey.look_at(sources, name, false);
        }
        if !paths.is_empty() {
            let images = survey.files.iter().filter(|name| by_name(name) == Some(Kind::Dockerfile));
            let is_new = |name: &&PathBuf| survey.found.iter().all(|(_, it, _)| it.name != **name);
            let images: Vec<_> =
                images.filter(is_new).filter_map(|name| sources.open(name).ok()).collect();
            survey.found.extend(images.into_iter().map(|source| (Kind::Dockerfile, source, false)));
        }
        Ok(survey)
    }

    /// Records the file if it is a deployment file, and returns whether it is one.
    fn look_at(&mut self, sources: &Sources, name: &Path, is_asked_for: bool) -> bool {
        let extension = name.extension().and_then(|it| it.to_str()).unwrap_or_default();
        if UNSUPPORTED_FILES.is_match(&name.to_string_lossy()) {
            let what = "the doctor has no reader for this kind of file";
            let why = "Make sure that it waits for the kill time before it kills the app.";
            self.findings.push(
                Finding::new(Verdict::NotChecked, "file", &Place::of_file(name), what).because(why),
            );
            return true;
        } else if SKIPPED_EXTENSIONS.split(' ').any(|never| never == extension) && !is_asked_for {
            return false;
        }
        let mut sample = Vec::new();
        let _told_by_its_name = File::open(sources.root.join(name))
            .map(|it| it.take(SAMPLE_BYTES).read_to_end(&mut sample));
        let promised = by_name(name);
        let shown = by_content(String::from_utf8_lossy(&sample).trim_start_matches('\u{feff}'));
        let kind = promised.filter(|kind| *kind == Kind::Kustomization).or(shown).or(promised);
        match (kind, (kind.is_some() || is_asked_for).then(|| sources.open(name))) {
            (Some(kind), Some(Ok(source))) => self.found.push((kind, source, true)),
            (_, Some(Err(error))) => {
                let verdict = if promised.is_some() || is_asked_for {
                    Verdict::Wrong
                } else {
                    Verdict::NotChecked
                };
                let what = format!("it cannot be read: {}", error.root_cause());
                self.findings.push(Finding::new(verdict, "file", &Place::of_file(name), what));
            }
            _ => return false,
        }
        true
    }
}

fn by_content(text: &str) -> Option<Kind> {
    KIND_PATTERNS.iter().find(|(_, content, _)| content.is_match(text)).map(|(kind, ..)| *kind)
}

/// Detects the kind from the path. The Kubernetes pattern goes by the folder, which says less than
/// the file's own name, so it has the lowest priority.
fn by_name(name: &Path) -> Option<Kind> {
    let matching =
        KIND_PATTERNS.iter().filter(|(.., pattern)| pattern.is_match(&name.to_string_lossy()));
    matching.map(|(kind, ..)| *kind).min_by_key(|kind| *kind == Kind::Kubernetes)
}

fn walk(sources: &Sources, folder: &Path) -> Vec<PathBuf> {
    unignored_files(folder).map(|entry| sources.name_of(entry.path())).collect()
}
