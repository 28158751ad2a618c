//! Settings that have no effect, and were probably meant to.

use std::collections::BTreeMap;

use super::{Config, within};

/// Sections that igo's own crates read, whether or not this app has them.
const BUILT_IN: [&str; 9] =
    ["shutdown", "log", "reload", "http", "admin", "webhook", "metrics", "db", "cache"];

impl Config {
    /// Call after assembly, when everybody has read their sections.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let read = self.read.lock();
        let mut warnings = Vec::new();

        if let Some(environment) = &self.environment {
            let file = format!("igo.{environment}.toml");
            if !self.files.iter().any(|path| path.ends_with(&file)) {
                warnings.push(format!("IGO_ENV is {environment}, but there is no {file}"));
            }
        }

        // `run` and `exec` read these two, and an app inside a test has no use for them.
        let sections = || read.iter().map(String::as_str).chain(["log", "reload"]);
        let mut unread = BTreeMap::new();
        for (key, entry) in &self.entries {
            if !sections().any(|section| within(key, section)) {
                let section = key.rsplit_once('.').map_or(key.as_str(), |(section, _)| section);
                unread.entry((section, entry.origin.to_string())).or_insert(key);
            }
        }
        warnings.extend(unread.into_iter().map(|((_, origin), key)| {
            format!("setting {key} (from {origin}) has no effect: nothing in this app reads it")
        }));

        for name in &self.strays {
            let meant = sections().chain(BUILT_IN).find_map(|section| {
                let prefix = format!("IGO_{}_", section.to_uppercase().replace('.', "_"));
                let key = name.strip_prefix(&prefix)?;
                Some(format!("IGO_{}__{key}", section.to_uppercase().replace('.', "__")))
            });
            warnings.extend(meant.map(|meant| format!("{name} is ignored: did you mean {meant}?")));
        }
        warnings
    }
}
