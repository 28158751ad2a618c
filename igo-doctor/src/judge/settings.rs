//! Checks that the settings reach the app, and that it would accept them.

use std::{fs, path::Path};

use anyhow::Result;
use igo_core::config::Origin;
use igo_project::settings::Settings;
use tempfile::TempDir;

use super::{
    Judge,
    effective::{Effective, is_value_file},
};
use crate::{
    finding::Finding,
    model::{Content, Doubt, Manager, Process, Value, Variables},
    source::{file_name, normalize},
};

const RULE: &str = "settings";

/// The base settings file and the environment's file, as far as a process finds them.
type SettingsFiles = [Option<Content>; 2];

/// Returns the variables of `process` whose values are known, without those that name files.
fn known_variables(process: &Process, environment: &str) -> Vec<(String, String)> {
    let mut known = Vec::new();
    for (name, value) in &process.variables.set {
        if let Some(value) = value.known()
            && name != "IGO_CONFIG"
            && !is_value_file(name)
        {
            known.push((name.clone(), value.clone()));
        }
    }
    known.push(("IGO_ENV".into(), environment.into()));
    known
}

impl Judge<'_> {
    /// Checks and returns the settings of `process`. Returns `None` if they cannot be loaded, in
    /// which case the app would not start.
    pub(super) fn settings(&mut self, process: &Process, is_service: bool) -> Option<Effective> {
        // A file that runs an image may add the settings that the image lacks, so they are checked
        // with that file instead.
        let is_judged =
            is_service && !matches!(self.deployment.manager, Manager::Image { is_used: true });
        let environment = self.environment(&process.variables, is_judged);
        let files = environment.clone().and_then(|name| self.settings_files(process, &name));
        let environment = environment.unwrap_or("production".into());
        let variables = known_variables(process, &environment);
        let mut settings = self.load(files.as_ref().ok(), &environment, &variables)?;

        match &files {
            Ok(files) if is_judged => {
                self.check_missing_files(files, &environment, &settings, &variables)
            }
            Err(doubt) if is_judged => {
                self.not_checked(RULE, "which settings files the app reads", doubt)
            }
            // Assume that whoever runs the image supplies the project's own files.
            Ok(files) if files.iter().any(Option::is_none) => {
                settings = Settings::with(&self.project.root, variables).ok()?;
            }
            _ => {}
        }
        Some(Effective {
            settings,
            variables: process.variables.clone(),
            unread_files: files.err(),
        })
    }

    /// Returns the value of `IGO_ENV`. If the value is wrong, this returns `production`, so that
    /// the other rules run as if it had been fixed.
    fn environment(&mut self, variables: &Variables, is_judged: bool) -> Result<String, Doubt> {
        let set = variables.get("IGO_ENV");
        let place = set.place().unwrap_or(&self.deployment.place).clone();
        let name = match (set, &variables.secrets) {
            (Value::Unknown(doubt), _) => return Err(doubt),
            (Value::Absent, Some(doubt)) => return Err(doubt.clone()),
            (set, _) => set.known().cloned().unwrap_or_default(),
        };
        let has_own_file = self.find_by_file_name(Path::new(&format!("igo.{name}.toml"))).is_some();
        let has_production = self.find_by_file_name(Path::new("igo.production.toml")).is_some();
        let is_wrong = has_production
            && variables.get("IGO_CONFIG").is_absent()
            && (matches!(&*name, "" | "development" | "test") || !has_own_file);
        if is_wrong && is_judged {
            let what = match &*name {
                "" | "development" | "test" => "IGO_ENV is not set to production".into(),
                name => format!("IGO_ENV is {name}, and the project has no igo.{name}.toml"),
            };
            let why = "The app would start without igo.production.toml, and so without its delay.";
            self.report(Finding::wrong("environment", &place, what).because(why));
        } else if is_judged {
            self.sound("environment", &place, "IGO_ENV names the settings to use");
        }
        Ok(if is_wrong { "production".into() } else { name })
    }

    fn settings_files(&self, process: &Process, environment: &str) -> Result<SettingsFiles, Doubt> {
        let igo_config = process.variables.set.get("IGO_CONFIG").cloned().unwrap_or_default();
        if let Some(doubt) = igo_config.doubt() {
            return Err(doubt.clone());
        }
        let named = igo_config.known().filter(|path| !path.is_empty());
        let path = Path::new(named.map_or("igo.toml", String::as_str));
        let folder = match &process.folder {
            Some(folder) => folder,
            None if path.is_absolute() => Path::new("/"),
            None => {
                return Err(Doubt::new(&self.deployment.place, "the working folder is not known"));
            }
        };
        let base = normalize(&folder.join(path));
        let overlay = base.with_file_name(format!("igo.{environment}.toml"));
        let found = [self.content(&process.files, &base)?, self.content(&process.files, &overlay)?];
        if named.is_some() && found[0].is_none() {
            let place = igo_config.place().unwrap_or(&self.deployment.place);
            let reason = format!("no {} was found where IGO_CONFIG points", file_name(path));
            return Err(Doubt::new(place, reason));
        }
        Ok(found)
    }

    /// Loads `files`, or the project's own files if `files` is `None`, and reports whatever the app
    /// would refuse.
    fn load(
        &mut self,
        files: Option<&SettingsFiles>,
        environment: &str,
        variables: &[(String, String)],
    ) -> Option<Settings> {
        let scratch = match files.map(|files| self.lay_out(files, environment)).transpose() {
            Ok(scratch) => scratch,
            Err(error) => {
                self.refuse(&error, &self.project.root);
                return None;
            }
        };
        let folder = scratch.as_ref().map_or(self.project.root.as_path(), TempDir::path);
        match Settings::with(folder, variables.iter().cloned()) {
            Ok(settings) => {
                for refusal in settings.refusals(self.project) {
                    self.refuse(&refusal.error, folder);
                }
                Some(settings)
            }
            Err(error) => {
                self.refuse(&error, folder);
                None
            }
        }
    }

    /// Writes `files` to a temporary folder, under the names that the app looks for.
    fn lay_out(&self, files: &SettingsFiles, environment: &str) -> Result<TempDir> {
        let scratch = tempfile::tempdir()?;
        let names = ["igo.toml".to_owned(), format!("igo.{}.toml", environment.replace('/', ""))];
        for (content, name) in files.iter().zip(names) {
            if let Some(source) = content.as_ref().and_then(|content| self.open(content)) {
                fs::write(scratch.path().join(name), &source.text)?;
            }
        }
        Ok(scratch)
    }

    /// Reports an error in the settings, with its paths relative to `folder`.
    fn refuse(&mut self, error: &anyhow::Error, folder: &Path) {
        let what = format!("{error:#}").replace(&format!("{}/", folder.display()), "");
        self.report(
            Finding::wrong(RULE, &self.deployment.place, what).because("The app will not start."),
        );
    }

    /// Reports each settings file that the deployment lacks, unless variables or the other file
    /// supply all of its values.
    fn check_missing_files(
        &mut self,
        files: &SettingsFiles,
        environment: &str,
        deployed: &Settings,
        variables: &[(String, String)],
    ) {
        let Ok(meant) = Settings::with(&self.project.root, variables.iter().cloned()) else {
            return;
        };
        let names = ["igo.toml".to_owned(), format!("igo.{environment}.toml")];
        let is_usual = |content: &Content| match content {
            Content::Project(path) => names.iter().any(|name| path == Path::new(name)),
            Content::Text(_) | Content::App => false,
        };
        // A deployment that brings settings of its own need not match the project's.
        let has_its_own = !files.iter().flatten().all(is_usual);
        let place = &self.deployment.place;
        let mut is_sound = true;
        for (file, name) in files.iter().zip(&names) {
            if file.is_none()
                && !has_its_own
                && let Some(key) = first_lost_key(name, &meant, deployed)
            {
                let what = format!("{name} does not reach the app's working folder");
                let why = format!(
                    "It would start without {key}. Copy the file into the working folder, or set \
                     IGO_CONFIG to where it is."
                );
                self.report(Finding::wrong(RULE, place, what).because(why));
                is_sound = false;
            }
        }
        if is_sound {
            self.sound(RULE, place, "the settings reach the app");
        }
    }
}

/// Returns a key that `file` sets in the settings that were meant, and that the deployed ones lack.
fn first_lost_key<'a>(file: &str, meant: &'a Settings, deployed: &Settings) -> Option<&'a str> {
    let (key, _) = meant.config.entries().iter().find(|(key, entry)| {
        let is_from_file = matches!(&entry.origin, Origin::File(path) if path.ends_with(file));
        is_from_file && deployed.get(key) != entry.value
    })?;
    Some(key)
}
