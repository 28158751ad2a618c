//! Deciding whether a command needs a local server.

use igo_core::config::Origin;

use super::Server;
use crate::{
    project::Project,
    settings::Settings,
    variables::{Purpose, Variables, is_pool_url},
};

/// Which pools of one kind a local server has to serve.
pub(super) struct Needs {
    pub(super) main: bool,
    pub(super) others: bool,
    /// The keys of URLs that are set, but lead to the developer's data, which a drill must not use.
    pub(super) replaced: Vec<String>,
}

impl Needs {
    pub(super) fn of(
        server: Server,
        project: &Project,
        purpose: Purpose,
        settings: &Settings,
        variables: &Variables,
    ) -> Self {
        let prefix = format!("{}.", server.pool().name());
        let entries = settings.config.entries().iter().filter(|(key, _)| key.starts_with(&prefix));
        let is_for_development = |origin: &Origin| matches!(origin, Origin::File(file) if file.ends_with("igo.development.toml"));
        let replaced = entries.clone().filter(|(key, entry)| {
            purpose != Purpose::Development && is_pool_url(key) && is_for_development(&entry.origin)
        });
        let replaced: Vec<_> = replaced.map(|(key, _)| key.clone()).collect();
        let is_served = |name: &str| {
            let key = format!("{prefix}{name}.url");
            let is_kept =
                purpose == Purpose::Development && server.is_kept_at(project, settings.get(&key));
            is_kept || !settings.is_set(&key) || replaced.contains(&key)
        };
        let named = entries.map(|(key, _)| key).chain(&variables.withheld);
        let others = (named.filter_map(|key| key.strip_prefix(&prefix)?.split('.').next()))
            .any(|name| name != "main" && is_served(name));
        // An empty variable is a URL that went missing on its way, and does not ask for a local one.
        let is_lost = variables.get(server.variable()).is_some_and(|url| url.is_empty());
        Self { main: is_served("main") && !is_lost, others, replaced }
    }
}
