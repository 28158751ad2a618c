//! Warnings about settings that have no effect, probably by mistake.

use std::collections::BTreeMap;

use super::{Config, within};

/// Sections that igo's own crates read, whether or not this app has them.
const BUILT_IN: [&str; 9] =
    ["shutdown", "log", "reload", "http", "admin", "webhook", "metrics", "db", "cache"];

/// The keys that are read only with a feature, and that feature's name in a generated project.
/// Only some keys of `jobs` are listed, since an app without that plugin may use the section itself.
const FEATURES: [(&str, &str); 7] = [
    ("db", "db"),
    ("cache", "cache"),
    ("metrics", "metrics"),
    ("webhook", "webhook"),
    ("jobs.concurrency", "jobs"),
    ("jobs.max_attempts", "jobs"),
    ("jobs.recover_after", "jobs"),
];

impl Config {
    /// Returns warnings about names that look mistyped. They are valid even if assembly failed
    /// part-way, and may explain the failure.
    pub(crate) fn misspellings(&self) -> Vec<String> {
        // These two names need no file: the `igo` command sets them.
        let named =
            self.environment.iter().filter(|name| !matches!(&***name, "development" | "test"));
        let skipped = "igo.development.toml is ignored, because IGO_ENV is not set to development";
        let skipped = self.skips_development_file.then(|| skipped.to_owned());
        let no_file = named.filter_map(|environment| {
            let file = format!("igo.{environment}.toml");
            let found = self.files().any(|path| path.ends_with(&file));
            (!found).then(|| format!("IGO_ENV is {environment}, but there is no {file}"))
        });
        let read = self.read.lock();
        let one_underscore_short = self.unknown_variables.iter().filter_map(|name| {
            read.iter().map(String::as_str).chain(BUILT_IN).find_map(|section| {
                let section = section.to_uppercase();
                let key = name.strip_prefix(&format!("IGO_{}_", section.replace('.', "_")))?;
                let meant = format!("IGO_{}__{key}", section.replace('.', "__"));
                Some(format!("{name} is ignored: did you mean {meant}?"))
            })
        });
        no_file.chain(skipped).chain(one_underscore_short).collect()
    }

    /// Returns warnings about settings that nothing has read. Call it after a service's assembly,
    /// when all sections have been read.
    pub(crate) fn unread(&self) -> Vec<String> {
        let read = self.read.lock();
        // `run` and `exec` read these two, and an app inside a test has no use for them.
        let sections = || read.iter().map(String::as_str).chain(["log", "reload"]);
        let mut unread = BTreeMap::new();
        for (key, entry) in &self.entries {
            // The `igo` command offers a local server as `main`, whatever the app's pools are named.
            let is_offered = self.local_servers.iter().any(|(kind, url)| {
                within(key, &format!("{kind}.main"))
                    && self
                        .entries
                        .get(&format!("{kind}.main.url"))
                        .is_some_and(|it| it.value == *url)
            });
            if !is_offered && !sections().any(|section| within(key, section)) {
                let section = key.rsplit_once('.').map_or(key.as_str(), |(section, _)| section);
                unread.entry((section, entry.origin.to_string())).or_insert(key);
            }
        }
        let warning = |((_, origin), key): ((_, String), &String)| {
            let feature = FEATURES.iter().find(|(keys, _)| within(key, keys));
            let feature = feature.filter(|(keys, _)| !read.iter().any(|read| within(read, keys)));
            let advice =
                feature.map(|(_, name)| format!(". To turn it on, run `igo enable {name}`"));
            let advice = advice.unwrap_or_default();
            format!(
                "setting {key} (from {origin}) has no effect: nothing in this app reads it{advice}"
            )
        };
        unread.into_iter().map(warning).collect()
    }
}
