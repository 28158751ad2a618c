//! Rendering the template, with cargo-generate.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Result, ensure};
use cargo_generate::{GenerateArgs, TemplatePath, Vcs};
use clap::Args;
use include_dir::{Dir, include_dir};

use crate::{
    project::kube_name,
    settings::{Settings, seconds_up},
};

static TEMPLATE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/bundle/template");

pub(super) struct Template<'a> {
    pub(super) name: &'a str,
    pub(super) serves_http: bool,
    pub(super) vendored: bool,
}

impl Template<'_> {
    /// Renders the project inside the empty folder `scratch`, and gives its root.
    pub(super) fn render(&self, scratch: &Path) -> Result<PathBuf> {
        let source = scratch.join("template");
        fs::create_dir(&source)?;
        TEMPLATE.extract(&source)?;
        let production = Settings::production(&source)?;
        let mut values = toml_edit::DocumentMut::new();
        for (key, value) in [
            // A script cannot have the name of the service.
            ("jobs_script", if self.name == "jobs" { "job-queue" } else { "jobs" }.into()),
            ("kube_name", kube_name(self.name).into()),
            ("kill_ms", production.kill_time().as_millis().to_string().into()),
            ("kill_seconds", seconds_up(production.kill_time()).to_string().into()),
            ("port", production.get("http.port").into()),
            ("probe_port", if self.serves_http { "http" } else { "admin" }.into()),
            ("vendored", toml_edit::Value::from(self.vendored)),
        ] {
            values["values"][key] = toml_edit::value(value);
        }
        fs::write(scratch.join("values.toml"), values.to_string())?;
        fs::write(scratch.join("config.toml"), "")?;
        fs::create_dir(scratch.join("out"))?;

        // cargo-generate writes to the terminal, and takes values and an author from the
        // environment. A process of its own keeps it from the user's.
        let mut render = Command::new(env::current_exe()?);
        render.args(["__render", self.name]).current_dir(scratch).stdin(Stdio::null());
        render.env_clear().env("CARGO_NAME", "igo").env("HOME", scratch).env("TMPDIR", scratch);
        let outcome = render.output()?;
        let complaint = String::from_utf8_lossy(&outcome.stderr);
        ensure!(outcome.status.success(), "cannot render the template: {complaint}");
        Ok(scratch.join("out").join(self.name))
    }
}

/// The other side of [`Template::render`].
#[derive(Args)]
pub(crate) struct Render {
    name: String,
}

impl Render {
    pub(crate) fn run(self) -> Result<()> {
        let scratch = env::current_dir()?;
        cargo_generate::generate(GenerateArgs {
            template_path: TemplatePath { path: Some("template".into()), ..Default::default() },
            template_values_file: Some("values.toml".into()),
            config: Some(scratch.join("config.toml")),
            destination: Some(scratch.join("out")),
            name: Some(self.name),
            vcs: Some(Vcs::None),
            force: true,
            silent: true,
            no_fmt: true,
            no_workspace: true,
            ..Default::default()
        })?;
        Ok(())
    }
}
