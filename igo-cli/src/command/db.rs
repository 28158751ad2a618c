//! `igo db`.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use igo_project::{Feature, Project};
use percent_encoding::percent_decode_str;

use crate::{
    launch::variables::{Purpose, Variables},
    local::{self, Servers},
};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Database {
    #[command(subcommand)]
    action: Option<Action>,
    /// The name of the pool whose database to open
    #[arg(long, default_value = "main", value_name = "NAME")]
    pool: String,
    /// Arguments for psql
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    args: Vec<OsString>,
}

#[derive(Subcommand)]
enum Action {
    /// Delete the data of the local PostgreSQL and Redis. Any other server is refused
    Reset,
    /// Return the local database to what it was before its last migration
    Undo,
}

impl Database {
    pub(crate) fn run(self, project: &Project) -> Result<()> {
        let mut variables = Variables::of(&project.root, Purpose::Development)?;
        match self.action {
            Some(Action::Reset) => return local::reset(project, &variables),
            Some(Action::Undo) => return local::undo(project, variables),
            None => {}
        }
        let is_name = self.pool.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'));
        ensure!(is_name, "a pool's name has only lower-case letters, digits and _");
        let key = format!("db.{}.url", self.pool);
        let has_database = project.has(Feature::Db)
            || project.root.join(".igo/postgres").exists()
            || variables.settings(&project.root)?.is_set(&key);
        ensure!(has_database, "this project has no database. To add one, run `igo enable db`");

        let servers =
            Servers::start(project, &[Feature::Db], Purpose::Development, &mut variables)?;
        let settings = variables.settings(&project.root)?;
        let url = if settings.is_set(&key) {
            settings.config.section(&key)?
        } else if let Some(local) = variables.get("IGO_LOCAL_DB") {
            format!("{}&dbname={}", local.display(), self.pool)
        } else {
            String::new()
        };
        ensure!(!url.is_empty(), "{key} is not set, so there is no database to open");

        let (url, password) = split_off_password(url.trim());
        let mut psql = local::client(&local::psql()?);
        psql.arg(format!("--dbname={url}")).args(&self.args);
        if let Some(password) = password {
            psql.env("PGPASSWORD", &*percent_decode_str(password).decode_utf8()?);
        }
        Err(servers.exec(&mut psql))
    }
}

/// Every user of the machine can read a program's arguments, so the password goes in a variable.
fn split_off_password(url: &str) -> (String, Option<&str>) {
    let (scheme, rest) = url.split_once("://").unwrap_or(("postgres", url));
    let credentials = rest.split_once('@').filter(|(credentials, _)| !credentials.contains('/'));
    let (credentials, rest) = credentials.unwrap_or(("", rest));
    let (user, password) = match credentials.split_once(':') {
        Some((user, password)) => (user, Some(password)),
        None => (credentials, None),
    };
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let in_query = query.split('&').find_map(|pair| pair.strip_prefix("password="));
    let kept: Vec<_> = query.split('&').filter(|pair| !pair.starts_with("password=")).collect();
    let at = if user.is_empty() { "" } else { "@" };
    let url = format!("{scheme}://{user}{at}{place}?{}", kept.join("&"));
    (url.trim_end_matches('?').to_owned(), in_query.or(password))
}

#[cfg(test)]
mod tests {
    use super::split_off_password;

    #[test]
    fn the_password_leaves_the_url_wherever_it_stands() {
        for (url, rest, password) in [
            ("postgres://ann:h?sh@db/shop", "postgres://ann@db/shop", Some("h?sh")),
            (
                "postgres://db/shop?password=hush&user=a@b",
                "postgres://db/shop?user=a@b",
                Some("hush"),
            ),
            ("postgres:///postgres?user=igo", "postgres:///postgres?user=igo", None),
        ] {
            assert_eq!(split_off_password(url), (rest.into(), password));
        }
    }
}
