//! Servers that replace every database and cache of an app, whatever its settings name. A command
//! that applies migrations which nobody has reviewed yet must not reach a real one.

use anyhow::Result;
use igo_project::{Feature, Project};

use super::{Server, Servers, needs::Needs};
use crate::launch::variables::{Purpose, Variables, pool_of_url};

pub(crate) struct TemporaryServers {
    urls: Vec<(Server, String)>,
    servers: Servers,
}

impl TemporaryServers {
    pub(crate) fn start(project: &Project, pools: &[Feature]) -> Result<Self> {
        let mut servers = Servers::default();
        let mut urls = Vec::new();
        for server in Server::for_pools(pools) {
            urls.push((server, servers.provide(server, project, Purpose::Drill)?));
        }
        Ok(Self { urls, servers })
    }

    pub(crate) fn announce(&self) {
        self.servers.announce();
    }

    /// The URL of the main database, for sessions with this `application_name`.
    pub(crate) fn database_url(&self, application: &str) -> Option<String> {
        Some(with_application(Server::Postgres, self.url_of(Server::Postgres)?, application))
    }

    fn url_of(&self, wanted: Server) -> Option<&str> {
        let (_, url) = self.urls.iter().find(|(server, _)| server.pool() == wanted.pool())?;
        Some(url)
    }

    /// Points the pools of `project` at these servers. Those that have a URL share the main database,
    /// and the others get one each, as in a test. If the app has its own driver for a kind of server,
    /// the URL of that is made empty.
    pub(crate) fn pass_to(
        &self,
        project: &Project,
        variables: &mut Variables,
        application: &str,
    ) -> Result<()> {
        let settings = variables.settings(&project.root)?;
        for server in Server::ALL {
            let section = server.pool().name();
            let main_key = format!("{section}.main.url");
            let Some(url) = self.url_of(server) else {
                if settings.is_set(&main_key) {
                    variables.force(&main_key, "");
                }
                continue;
            };
            let mut keys =
                Needs::of(server, project, Purpose::Drill, &settings, variables).same_as_main;
            keys.push(main_key);
            for key in settings.config.entries().keys().map(|key| key.trim_end_matches("_file")) {
                if key.split('.').next() == Some(section) && pool_of_url(key).is_some() {
                    keys.push(key.to_owned());
                }
            }
            let main_url = with_application(server, url, application);
            for key in keys {
                variables.force(&key, &main_url);
            }
            variables.set(server.variable(), main_url);
            variables.set(server.local_variable(), url);
        }
        Ok(())
    }
}

fn with_application(server: Server, url: &str, application: &str) -> String {
    match server {
        Server::Postgres => format!("{url}&application_name={application}"),
        Server::Redis => url.to_owned(),
    }
}
