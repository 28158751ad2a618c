//! Deciding whether a command needs a local server.

use igo_project::{Project, settings::Settings};

use super::Server;
use crate::launch::variables::{Purpose, Variables, pool_of_url};

/// Which pools of one kind a local server has to serve.
pub(super) struct Needs {
    pub(super) main: bool,
    pub(super) others: bool,
    /// The keys of the withheld URLs that lead to the database of `main`, as a replica's does.
    pub(super) same_as_main: Vec<String>,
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
        let keys = settings.config.entries().keys().chain(variables.withheld.keys());
        let is_served = |name: &str| {
            let key = format!("{prefix}{name}.url");
            let is_kept =
                purpose == Purpose::Development && server.is_kept_at(project, settings.get(&key));
            is_kept || !settings.is_set(&key)
        };
        let mut pools = keys.filter_map(|key| key.strip_prefix(&prefix)?.split('.').next());
        let others = pools.any(|name| name != "main" && is_served(name));
        // An empty variable is a URL that went missing on its way, and does not ask for a local one.
        let is_lost = variables.get(server.variable()).is_some_and(|url| url.is_empty());
        let is_mains = |url: &str| match variables.withheld.get(&format!("{prefix}main.url")) {
            Some(main) => main == url,
            None => server.is_kept_at(project, url) && !server.selects_a_database(url),
        };
        let mut same_as_main = Vec::new();
        for (key, url) in &variables.withheld {
            if key.starts_with(&prefix) && pool_of_url(key) != Some("main") && is_mains(url) {
                same_as_main.push(key.clone());
            }
        }
        Self { main: is_served("main") && !is_lost, others, same_as_main }
    }
}
