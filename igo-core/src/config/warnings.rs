//! Settings that have no effect, and were probably meant to.

use std::collections::BTreeMap;

use super::{Config, within};

/// Sections that igo's own crates read, whether or not this app has them.
const BUILT_IN: [&str; 9] =
    ["shutdown", "log", "reload", "http", "admin", "webhook", "metrics", "db", "cache"];

impl Config {
    /// Names that look mistyped. These hold however far assembly got, and may be why it failed.
    pub(crate) fn misspellings(&self) -> Vec<String> {
        let no_file = self.environment.iter().filter_map(|environment| {
            let file = format!("igo.{environment}.toml");
            let found = self.files().any(|path| path.ends_with(&file));
            (!found).then(|| format!("IGO_ENV is {environment}, but there is no {file}"))
        });
        let read = self.read.lock();
        let one_underscore_short = self.strays.iter().filter_map(|name| {
            read.iter().map(String::as_str).chain(BUILT_IN).find_map(|section| {
                let section = section.to_uppercase();
                let key = name.strip_prefix(&format!("IGO_{}_", section.replace('.', "_")))?;
                let meant = format!("IGO_{}__{key}", section.replace('.', "__"));
                Some(format!("{name} is ignored: did you mean {meant}?"))
            })
        });
        no_file.chain(one_underscore_short).collect()
    }

    /// Call after a service's assembly, when everybody has read their sections.
    pub(crate) fn unread(&self) -> Vec<String> {
        let read = self.read.lock();
        // `run` and `exec` read these two, and an app inside a test has no use for them.
        let sections = || read.iter().map(String::as_str).chain(["log", "reload"]);
        let mut unread = BTreeMap::new();
        for (key, entry) in &self.entries {
            if !sections().any(|section| within(key, section)) {
                let section = key.rsplit_once('.').map_or(key.as_str(), |(section, _)| section);
                unread.entry((section, entry.origin.to_string())).or_insert(key);
            }
        }
        let warning = |((_, origin), key)| {
            format!("setting {key} (from {origin}) has no effect: nothing in this app reads it")
        };
        unread.into_iter().map(warning).collect()
    }
}
