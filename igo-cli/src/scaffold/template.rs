//! Rendering the template: each `{{name}}` in a file or in its path is replaced by a value.
//!
//! In the template, a file whose real name would affect Cargo or git has the suffix `.in`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use igo_project::{
    kube_name,
    settings::{Settings, seconds_up},
};
use include_dir::{Dir, include_dir};
use walkdir::WalkDir;

static TEMPLATE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/bundle/template");

const VENDORED_ROW: &str =
    "| `third_party/igo` | igo's own source. Commit it, and refresh it with `igo upgrade`. |\n";

/// `shutdown.max_delay` in the Kubernetes manifest, which alone turns it on.
const POD_MAX_DELAY: &str = "15s";

pub(crate) struct Template<'a> {
    /// The project's name. It is inserted without escaping, so it must have passed `name::check`.
    pub(crate) name: &'a str,
    pub(crate) serves_http: bool,
    pub(crate) vendored: bool,
}

impl Template<'_> {
    /// Renders the project inside the empty folder `scratch`, and returns its root.
    pub(crate) fn render(&self, scratch: &Path) -> Result<PathBuf> {
        let source = scratch.join("template");
        let root = scratch.join("project");
        fs::create_dir(&source)?;
        TEMPLATE.extract(&source)?;
        let in_pod = [("IGO_ENV", "production"), ("IGO_SHUTDOWN__MAX_DELAY", POD_MAX_DELAY)];
        let values =
            self.values(&Settings::production(&source)?, &Settings::with(&source, in_pod)?);
        let fill = |mut text: String| {
            for (name, value) in &values {
                text = text.replace(&format!("{{{{{name}}}}}"), value);
            }
            text
        };
        for entry in WalkDir::new(&source) {
            let entry = entry?;
            let name = fill(entry.path().strip_prefix(&source)?.to_string_lossy().into());
            let path = root.join(name.trim_end_matches(".in"));
            if entry.file_type().is_dir() {
                fs::create_dir_all(path)?;
            } else {
                fs::write(path, fill(fs::read_to_string(entry.path())?))?;
            }
        }
        Ok(root)
    }

    fn values(&self, production: &Settings, in_pod: &Settings) -> Vec<(&'static str, String)> {
        vec![
            ("project-name", self.name.into()),
            ("crate_name", self.name.replace('-', "_")),
            ("kube_name", kube_name(self.name)),
            // A script cannot have the name of the service.
            ("jobs_script", if self.name == "jobs" { "job-queue" } else { "jobs" }.into()),
            ("kill_ms", production.kill_time().as_millis().to_string()),
            ("kill_seconds", seconds_up(production.kill_time()).to_string()),
            ("pod_max_delay", POD_MAX_DELAY.into()),
            ("pod_kill_seconds", seconds_up(in_pod.kill_time()).to_string()),
            ("port", production.get("http.port").into()),
            ("probe_port", if self.serves_http { "http" } else { "admin" }.into()),
            ("vendored_row", if self.vendored { VENDORED_ROW } else { "" }.into()),
        ]
    }
}
