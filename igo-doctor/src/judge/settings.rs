//! The settings that a deployment would start the app with, as far as they can be known.

use std::{fs, path::Path, time::Duration};

use anyhow::Result;
use igo_project::settings::{Settings, declaration, key_of_variable, names_value_file, variable};

use super::Judge;
use crate::{
    finding::Verdict,
    model::{Content, Doubt, Manager, Process, Value, Variables},
    source::{file_name, normalize},
};

const RULE: &str = "settings";

pub(super) struct Effective {
    settings: Settings,
    variables: Variables,
    /// Set if the content of the settings files is unknown, with the reason.
    unread_files: Option<Doubt>,
}

impl Effective {
    /// Returns the value of one of igo's keys, or the reason why it is unknown. It is unknown if
    /// any source that could override it is unknown.
    pub(super) fn get(&self, key: &str) -> Result<&str, Doubt> {
        let conventional = declaration(key)
            .filter(|it| it.matches(key))
            .and_then(|setting| setting.variable.clone());
        for name in [variable(key)].into_iter().chain(conventional) {
            let from_file = self.variables.set.get(&format!("{name}_FILE"));
            if let Some(place) = from_file
                .filter(|it| it.known().is_none_or(|path| !path.is_empty()))
                .and_then(Value::place)
                && is_value_file(&format!("{name}_FILE"))
            {
                let reason = format!("{name}_FILE names a file, and the doctor never opens those");
                return Err(Doubt::new(place, reason));
            }
            match self.variables.set.get(&name) {
                Some(Value::Unknown(doubt)) => return Err(doubt.clone()),
                Some(Value::Known(value, _)) if !value.is_empty() => {
                    return Ok(self.settings.get(key));
                }
                _ => {}
            }
        }
        let doubt = self.variables.unread.as_ref().or(self.unread_files.as_ref());
        doubt.map_or(Ok(self.settings.get(key)), |doubt| Err(doubt.clone()))
    }

    /// Returns one key of a server's section. A named server inherits the keys that it does not set
    /// from `http`, except the TLS keys.
    pub(super) fn of_server(&self, section: &str, key: &str) -> Result<&str, Doubt> {
        let own = format!("{section}.{key}");
        let is_inherited = match section {
            "admin" => key != "host",
            _ => self.get(&own).map(|_| !self.settings.is_set(&own))? && !key.starts_with("tls."),
        };
        self.get(&if is_inherited { format!("http.{key}") } else { own })
    }

    pub(super) fn has_tls(&self, section: &str, key: &str) -> Result<bool, Doubt> {
        Ok(section != "admin" && !self.of_server(section, &format!("tls.{key}"))?.is_empty())
    }

    /// The sections of the named servers.
    pub(super) fn named_servers(&self) -> Vec<String> {
        self.settings.named_servers().iter().map(|name| format!("http.servers.{name}")).collect()
    }

    pub(super) fn port(&self, section: &str) -> Result<Option<u16>, Doubt> {
        Ok(self.get(&format!("{section}.port"))?.parse().ok())
    }

    /// Reads a boolean as the app does, which also accepts `yes`, `on` and `1`.
    pub(super) fn is_on(&self, key: &str) -> Result<bool, Doubt> {
        self.get(key).map(|_| self.settings.config.section(key).unwrap_or(false))
    }

    pub(super) fn delay(&self) -> Result<Duration, Doubt> {
        self.get("shutdown.delay").map(|_| self.settings.delay)
    }

    pub(super) fn kill_time(&self) -> Result<Duration, Doubt> {
        self.delay().and(self.get("shutdown.timeout")).map(|_| self.settings.kill_time())
    }

    /// Returns an unread source of secrets that could override the port in the files, if any.
    pub(super) fn secrets(&self) -> Option<&Doubt> {
        let is_set =
            ["PORT", "IGO_HTTP__PORT"].iter().any(|name| self.variables.set.contains_key(*name));
        self.variables.secrets.as_ref().filter(|_| !is_set)
    }
}

/// Whether this is a `NAME_FILE` variable for one of igo's own settings.
fn is_value_file(variable: &str) -> bool {
    key_of_variable(variable).is_some_and(|key| names_value_file(&key))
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

        let known = process
            .variables
            .set
            .iter()
            .filter_map(|(name, value)| Some((name.clone(), value.known()?.clone())));
        let mut variables: Vec<_> =
            known.filter(|(name, _)| name != "IGO_CONFIG" && !is_value_file(name)).collect();
        variables.push(("IGO_ENV".into(), environment.clone()));
        let place = &self.deployment.place;
        let loaded = self.load(files.as_ref().ok(), &environment, &variables);
        let refusals =
            loaded.as_ref().map_or_else(|error| vec![format!("{error:#}")], |it| it.1.clone());
        for refusal in &refusals {
            self.say(Verdict::Wrong, RULE, place, refusal, "The app will not start.");
        }
        let (settings, _) = loaded.ok()?;

        match &files {
            _ if !is_judged => {}
            Ok(files) => self.check_missing_files(files, &environment, &settings, &variables),
            Err(doubt) => self.not_checked(RULE, "which settings files the app reads", doubt),
        }
        let is_partial =
            !is_judged && files.as_ref().is_ok_and(|files| files.iter().any(Option::is_none));
        let settings =
            if is_partial { Settings::with(&self.project.root, variables).ok()? } else { settings };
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
            self.say(Verdict::Wrong, "environment", &place, what, why);
        } else if is_judged {
            self.sound("environment", &place, "IGO_ENV names the settings to use");
        }
        Ok(if is_wrong { "production".into() } else { name })
    }

    /// Returns the base settings file and the environment's file, as the process finds them.
    fn settings_files(
        &self,
        process: &Process,
        environment: &str,
    ) -> Result<[Option<Content>; 2], Doubt> {
        let named = match process.variables.set.get("IGO_CONFIG") {
            Some(Value::Unknown(doubt)) => return Err(doubt.clone()),
            named => named.and_then(Value::known).filter(|path| !path.is_empty()),
        };
        let path = Path::new(named.map_or("igo.toml", String::as_str));
        let folder = process.folder.as_deref().or(path.is_absolute().then_some(Path::new("/")));
        let folder = folder
            .ok_or_else(|| Doubt::new(&self.deployment.place, "the working folder is not known"))?;
        let base = normalize(&folder.join(path));
        let overlay = base.with_file_name(format!("igo.{environment}.toml"));
        let found = [self.content(&process.files, &base)?, self.content(&process.files, &overlay)?];
        match (named, &found[0]) {
            (Some(_), None) => {
                let place =
                    process.variables.set["IGO_CONFIG"].place().unwrap_or(&self.deployment.place);
                Err(Doubt::new(
                    place,
                    format!("no {} was found where IGO_CONFIG points", file_name(path)),
                ))
            }
            _ => Ok(found),
        }
    }

    /// Loads `files`, or the project's own files if `files` is `None`. Also returns an error
    /// message for each setting that the app would reject.
    fn load(
        &self,
        files: Option<&[Option<Content>; 2]>,
        environment: &str,
        variables: &[(String, String)],
    ) -> Result<(Settings, Vec<String>)> {
        let scratch = tempfile::tempdir()?;
        let names = ["igo.toml".to_owned(), format!("igo.{}.toml", environment.replace('/', ""))];
        for (content, name) in files.into_iter().flatten().zip(names) {
            if let Some(source) = content.as_ref().and_then(|content| self.open(content)) {
                fs::write(scratch.path().join(name), &source.text)?;
            }
        }
        let folder = if files.is_some() { scratch.path() } else { &self.project.root };
        let plain = |error: anyhow::Error| {
            format!("{error:#}").replace(&format!("{}/", folder.display()), "")
        };
        let settings = Settings::with(folder, variables.iter().cloned())
            .map_err(|it| anyhow::anyhow!(plain(it)))?;
        let refusals = settings
            .refusals(self.project)
            .into_iter()
            .map(|refusal| plain(refusal.error))
            .collect();
        Ok((settings, refusals))
    }

    /// Reports each settings file that the deployment lacks, unless variables or the other file
    /// supply all of its values.
    fn check_missing_files(
        &mut self,
        files: &[Option<Content>; 2],
        environment: &str,
        deployed: &Settings,
        variables: &[(String, String)],
    ) {
        let Ok(meant) = Settings::with(&self.project.root, variables.iter().cloned()) else {
            return;
        };
        let names = ["igo.toml".to_owned(), format!("igo.{environment}.toml")];
        let has_its_own = files.iter().flatten().any(|it| !matches!(it, Content::Project(name) if names.iter().any(|usual| name == Path::new(usual))));
        let missing = files
            .iter()
            .zip(&names)
            .filter(|(file, _)| file.is_none() && !has_its_own)
            .map(|(_, name)| name);
        let lost = |name: &String| {
            let mut entries = meant.config.entries().iter();
            let is_lost = |(key, entry): &(&String, &igo_core::config::Entry)| {
                entry.origin.to_string().ends_with(name.as_str())
                    && deployed.get(key) != entry.value
            };
            Some((name.clone(), entries.find(is_lost)?.0.clone()))
        };
        let lost: Vec<_> = missing.filter_map(lost).collect();
        let place = &self.deployment.place;
        for (name, key) in &lost {
            let why = format!(
                "It would start without {key}. Copy the file into the working folder, or set IGO_CONFIG to where it is."
            );
            self.say(
                Verdict::Wrong,
                RULE,
                place,
                format!("{name} does not reach the app's working folder"),
                &why,
            );
        }
        if lost.is_empty() {
            self.sound(RULE, place, "the settings reach the app");
        }
    }
}
