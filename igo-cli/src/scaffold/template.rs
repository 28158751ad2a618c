//! Rendering the template: each `{{name}}` in a file or in its path is replaced by a value.
//!
//! The lines `{{#if NAME}}`, `{{else}}` and `{{/if}}` choose among the lines between them. A file
//! whose real name would affect Cargo or git has the suffix `.in`. The example's files are laid over
//! those of the bare project.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use igo_project::{
    Feature, Project, VENDOR_FOLDER, kube_name,
    settings::{Settings, seconds_up},
};
use include_dir::{Dir, include_dir};

use super::source::{Source, relative};

static BARE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/bundle/template");
static EXAMPLE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/bundle/example");

/// `shutdown.max_delay` in the Kubernetes manifest, which alone turns it on.
const POD_MAX_DELAY: &str = "15s";

#[derive(Clone)]
pub(crate) struct Template {
    /// The project's name. It is inserted without escaping, so it must have passed `name::check`.
    pub(crate) name: String,
    pub(crate) serves_http: bool,
    pub(crate) has_example: bool,
    /// The path from the project to its copy of igo, if it builds with one.
    pub(crate) copy: Option<PathBuf>,
    /// The path from the workspace's root to the project, if that is a member. It is inserted
    /// without escaping, so it must have passed `member::check`.
    pub(crate) member_folder: Option<PathBuf>,
}

/// The lines of each file, by the file's path in the project. A line that a condition leaves out is
/// `None`, so that two renderings of a file can be compared line by line.
pub(crate) type Rendering = BTreeMap<PathBuf, Vec<Option<String>>>;

impl Template {
    /// The template as it would generate `project`.
    pub(crate) fn of(project: &Project) -> Result<Self> {
        let workspace = project.workspace()?;
        let copy = Source::of(project, workspace.as_ref()).and_then(|source| source.copy());
        // A project that was moved into a workspace keeps the files and the names that it had.
        let was_born_a_member = project.root.join("Dockerfile.dockerignore").exists();
        let workspace = workspace.filter(|found| was_born_a_member && found.root != project.root);
        Ok(Self {
            name: project.name.clone(),
            serves_http: project.has(Feature::Http),
            has_example: project.root.join("src/stats.rs").exists(),
            copy: copy.map(|copy| relative(&project.root, &copy)),
            member_folder: workspace.map(|workspace| relative(&workspace.root, &project.root)),
        })
    }

    /// Writes the project's files into the folder `root`.
    pub(crate) fn write(&self, root: &Path) -> Result<()> {
        fs::create_dir_all(root)?;
        // The other files take their ports and times from these two.
        for name in ["igo.toml", "igo.production.toml"] {
            let file = BARE.get_file(name).context("the template has no settings")?;
            fs::write(root.join(name), file.contents())?;
        }
        for (path, lines) in self.render(root)? {
            let path = root.join(path);
            fs::create_dir_all(path.parent().expect("it is in the root"))?;
            fs::write(path, text_of(&lines))?;
        }
        Ok(())
    }

    /// Renders every file for the settings in the folder `root`.
    pub(crate) fn render(&self, root: &Path) -> Result<Rendering> {
        let in_pod = [("IGO_ENV", "production"), ("IGO_SHUTDOWN__MAX_DELAY", POD_MAX_DELAY)];
        let mut values = self.names();
        values.extend(figures(&Settings::production(root)?, &Settings::with(root, in_pod)?));
        Ok(self.render_with(&values))
    }

    /// Renders a file that has no port and no time in it.
    pub(crate) fn render_file(&self, path: &str) -> String {
        text_of(&self.render_with(&self.names())[Path::new(path)])
    }

    fn render_with(&self, values: &[(&str, String)]) -> Rendering {
        let fill = |text: &str| {
            let mut text = text.to_owned();
            for (name, value) in values {
                text = text.replace(&format!("{{{{{name}}}}}"), value);
            }
            text
        };
        let mut rendering = Rendering::new();
        let mut folders = if self.has_example { vec![&EXAMPLE, &BARE] } else { vec![&BARE] };
        while let Some(folder) = folders.pop() {
            folders.extend(folder.dirs());
            for file in folder.files() {
                let path = fill(file.path().to_string_lossy().trim_end_matches(".in"));
                let text = file.contents_utf8().expect("the template is text");
                let lines = self.choose_lines(text).into_iter().map(|line| line.map(fill));
                rendering.insert(path.into(), lines.collect());
            }
        }
        rendering
    }

    fn choose_lines<'a>(&self, text: &'a str) -> Vec<Option<&'a str>> {
        let mut conditions = Vec::new();
        let mut lines = Vec::new();
        for line in text.lines() {
            if let Some(name) = line.strip_prefix("{{#if ") {
                conditions.push(self.is(name.trim_end_matches("}}")));
            } else if line == "{{else}}" {
                let holds = conditions.pop().expect("an else follows an if");
                conditions.push(!holds);
            } else if line == "{{/if}}" {
                conditions.pop();
            } else {
                lines.push(conditions.iter().all(|holds| *holds).then_some(line));
            }
        }
        lines
    }

    fn is(&self, condition: &str) -> bool {
        match condition {
            "http" => self.serves_http,
            "example" => self.has_example,
            "vendored" => self.copy.is_some(),
            "member" => self.member_folder.is_some(),
            _ => unreachable!("the template has no condition {condition}"),
        }
    }

    /// The values that do not depend on the settings.
    fn names(&self) -> Vec<(&'static str, String)> {
        let name = &self.name;
        let is_member = self.member_folder.is_some();
        let folder = self.member_folder.as_deref().unwrap_or(Path::new(""));
        let to_workspace = relative(folder, Path::new(""));
        let shown = |path: &Path| path.display().to_string();
        let except_copy = if self.copy.is_some() { " ! -path '*/third_party/*'" } else { "" };
        // In a workspace, a `.dockerignore` would have to be in the root, which is not the project's.
        let dockerignore = if is_member { "Dockerfile.dockerignore" } else { ".dockerignore" };
        vec![
            ("project-name", name.clone()),
            ("crate_name", name.replace('-', "_")),
            ("kube_name", kube_name(name)),
            // A script cannot have the name of the service.
            ("jobs_script", if name == "jobs" { "job-queue" } else { "jobs" }.into()),
            ("migrate", if is_member { format!("{name}-migrate") } else { "migrate".into() }),
            ("probe_port", if self.serves_http { "http" } else { "admin" }.into()),
            ("copy", shown(self.copy.as_deref().unwrap_or(Path::new(VENDOR_FOLDER)))),
            ("except_copy", except_copy.into()),
            ("dockerignore", dockerignore.into()),
            ("target", shown(&to_workspace.join("target"))),
            ("to_workspace", shown(&to_workspace)),
            ("folder", shown(folder)),
            ("folder_in_shell", in_shell(folder)),
            ("dockerfile_in_shell", in_shell(&folder.join("Dockerfile"))),
        ]
    }
}

pub(crate) fn text_of(lines: &[Option<String>]) -> String {
    lines.iter().flatten().map(|line| format!("{line}\n")).collect()
}

fn figures(production: &Settings, in_pod: &Settings) -> [(&'static str, String); 5] {
    [
        ("kill_ms", production.kill_time().as_millis().to_string()),
        ("kill_seconds", seconds_up(production.kill_time()).to_string()),
        ("pod_max_delay", POD_MAX_DELAY.into()),
        ("pod_kill_seconds", seconds_up(in_pod.kill_time()).to_string()),
        ("port", production.get("http.port").into()),
    ]
}

/// A relative path as one word of a command, which cannot be taken for an option.
fn in_shell(path: &Path) -> String {
    let text = path.display().to_string();
    if text.is_empty() {
        ".".into()
    } else if text.contains(' ') || text.starts_with('-') {
        format!("'./{text}'")
    } else {
        text
    }
}
