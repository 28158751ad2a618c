//! Warnings about settings that have no effect, probably by mistake.

use std::collections::BTreeMap;

use super::{Config, within};

/// `run` and `exec` read these sections, and an app inside a test has no use for them.
const READ_BY_PROCESS: [&str; 2] = ["log", "reload"];

impl Config {
    /// Returns warnings about names that look mistyped. They may explain why assembly has failed.
    pub(crate) fn misspellings(&self, has_failed: bool) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.warning_about_environment());
        for name in &self.unknown_variables {
            let mut meant = self.with_missing_underscores(name);
            // An assembly that failed has not read all of its sections, so any word may be one.
            if meant.is_none() && has_failed {
                meant = with_first_word_as_section(name);
            }
            if let Some(meant) = meant {
                warnings.push(format!("{name} is ignored: did you mean {meant}?"));
            }
        }
        warnings
    }

    /// Returns warnings about settings that nothing has read, one for each section and source. Call
    /// it after a service's assembly, when all sections have been read.
    pub(crate) fn unread(&self) -> Vec<String> {
        let mut warnings = BTreeMap::new();
        for (key, entry) in &self.entries {
            if self.has_been_read(key) || self.belongs_to_local_server(key) {
                continue;
            }
            let section = key.rsplit_once('.').map_or(key.as_str(), |(section, _)| section);
            warnings.entry((section, entry.origin.to_string())).or_insert_with(|| {
                format!(
                    "{} has no effect: nothing in this app reads it. If it belongs to a feature \
                     that is off, `igo config` says how to turn that on",
                    self.describe(key)
                )
            });
        }
        warnings.into_values().collect()
    }

    fn warning_about_environment(&self) -> Option<String> {
        if self.skips_development_file {
            let warning =
                "igo.development.toml is ignored, because IGO_ENV is not set to development";
            return Some(warning.to_owned());
        }
        let environment = self.environment.as_deref()?;
        let file = format!("igo.{environment}.toml");
        // These two names need no file: the `igo` command sets them.
        let needs_file = !matches!(environment, "development" | "test");
        if needs_file && !self.files().any(|path| path.ends_with(&file)) {
            return Some(format!("IGO_ENV is {environment}, but there is no {file}"));
        }
        None
    }

    /// Returns the variable that `name` would be with two underscores after each part of a section.
    fn with_missing_underscores(&self, name: &str) -> Option<String> {
        let usage = self.usage.lock();
        let sections = usage.partly_read.iter().chain(&usage.read).map(String::as_str);
        sections.chain(READ_BY_PROCESS).find_map(|section| {
            let section = section.to_uppercase();
            let key = name.strip_prefix(&format!("IGO_{}_", section.replace('.', "_")))?;
            Some(format!("IGO_{}__{key}", section.replace('.', "__")))
        })
    }

    fn has_been_read(&self, key: &str) -> bool {
        let usage = self.usage.lock();
        let mut sections = usage.read.iter().map(String::as_str).chain(READ_BY_PROCESS);
        sections.any(|section| within(key, section))
    }

    /// The `igo` command offers each local server as the pool `main`, whatever the app's pools are
    /// named.
    fn belongs_to_local_server(&self, key: &str) -> bool {
        self.local_servers.iter().any(|(kind, server)| {
            let url = self.entries.get(&format!("{kind}.main.url"));
            within(key, &format!("{kind}.main")) && url.is_some_and(|url| url.value == *server)
        })
    }
}

fn with_first_word_as_section(variable: &str) -> Option<String> {
    let (section, key) = variable.strip_prefix("IGO_")?.split_once('_')?;
    Some(format!("IGO_{section}__{key}"))
}
