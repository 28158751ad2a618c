//! The deployments for which the doctor has no reader. Each is listed as not checked.

mod signs;

use std::{path::Path, sync::LazyLock, time::Duration};

use regex::Regex;

use self::signs::{Purpose, Signs};
use crate::{
    finding::{Finding, Verdict},
    source::{Place, Sources},
    survey::{Survey, sample},
};

/// Files that are deployments whatever they contain, since a platform finds them by their name.
static PLATFORM_FILES: LazyLock<Regex> = LazyLock::new(|| {
    let names = r"Procfile|fly\.toml|render\.yaml|railway\.(json|toml)|task-?def[^/]*\.json";
    Regex::new(&format!(r"(^|/)({names}|[^/]*\.(nomad|nomad\.hcl|jsonnet|container))$")).unwrap()
});

/// Files that may quote or imitate a deployment, but never are one.
static OTHER_FILES: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        // Prose, data and Rust.
        r"\.(rs|mdx?|rst|txt|adoc|org|html|css|sql|patch|diff|snap|log|svg|csv|jsonl|map|proto)$",
        r"(^|/)(README|CHANGELOG|LICENSE|NOTES|TODO)[^/]*$",
        r"^(docs?|tests|benches)/",
        // Manifests, lock files and settings.
        r"(^|/)(Cargo\.toml|package\.json|igo\.([^/]*\.)?toml|\.env[^/]*|[^/]*[.-]lock(\.\w+)?)$",
        // The settings of editors.
        r"(^|/)\.(vscode|idea|zed|devcontainer|gitpod)",
    ];
    Regex::new(&patterns.join("|")).unwrap()
});

pub(crate) struct Lookalikes {
    signs: Signs,
    /// The kill time in production, if the settings can be read.
    kill_time: Option<Duration>,
}

impl Lookalikes {
    pub(crate) fn new(app: &str, kill_time: Option<Duration>) -> Self {
        Self { signs: Signs::new(app), kill_time }
    }

    /// Whether `word` is a program or an image with the app's name, or with one like `shop-server`.
    pub(crate) fn resembles_the_app(&self, word: &str) -> bool {
        self.signs.is_program(word)
    }

    /// Lists the deployments among the files that neither a reader nor a rule has used.
    pub(crate) fn among_the_rest(&self, sources: &Sources, survey: &Survey) -> Vec<Finding> {
        let mut findings = Vec::new();
        for chart in &survey.charts {
            let place = Place::of_file(&chart.join("Chart.yaml"));
            let advice = format!("Run `helm template ./{} | igo doctor -`.", chart.display());
            findings.push(self.not_checked(&place, "a Helm chart has to be rendered", &advice));
        }
        let look_at = |name: &Path| self.finding(name, &sample(&sources.root.join(name)));
        for name in &survey.others {
            let is_in_chart = survey.charts.iter().any(|chart| name.parent() == Some(chart));
            if !sources.has_read(name) && !is_in_chart {
                findings.extend(look_at(name));
            }
        }
        for name in &survey.unknown {
            let what = "this is no deployment file that the doctor knows";
            let unknown = Finding::new(Verdict::NotChecked, "file", &Place::of_file(name), what);
            findings.push(look_at(name).unwrap_or(unknown));
        }
        findings
    }

    /// Returns a finding if the file `name`, which has `text`, looks like a deployment of the app.
    pub(crate) fn finding(&self, name: &Path, text: &str) -> Option<Finding> {
        let path = name.to_string_lossy();
        let purpose = if OTHER_FILES.is_match(&path) {
            return None;
        } else if PLATFORM_FILES.is_match(&path) {
            Purpose::Runs
        } else {
            self.signs.purpose(&path, text)?
        };
        let place = Place::of_file(name);
        Some(match purpose {
            Purpose::Runs => {
                let what = "this seems to run the app, and the doctor has no reader for it";
                self.not_checked(&place, what, "")
            }
            Purpose::Routes => {
                let what = "this seems to send to the app, and the doctor has no reader for it";
                let why = "Make sure that it sends to http.port, and that its health check asks for \
                           http.ready_path.";
                Finding::new(Verdict::NotChecked, "file", &place, what).because(why)
            }
        })
    }

    /// A finding about something that runs the app. It ends with the kill time that the app needs.
    pub(crate) fn not_checked(&self, place: &Place, what: &str, advice: &str) -> Finding {
        let time = match self.kill_time {
            Some(time) => format!("the kill time, {time:?},"),
            None => "the kill time".into(),
        };
        let why = format!("{advice} The app needs {time} between SIGTERM and SIGKILL.");
        Finding::new(Verdict::NotChecked, "file", place, what).because(why.trim_start())
    }
}
