//! `igo config`.

use std::{collections::BTreeMap, ffi::OsString, sync::LazyLock};

use anstream::println;
use anyhow::{Result, ensure};
use clap::Args;
use igo_core::config::{Origin, declared::Setting};
use regex::Regex;

use crate::{
    layout::Feature,
    project::Project,
    say::{self, FAINT},
    settings::{DECLARED, Settings, declaration, is_off},
};

const MASK: &str = "***";

#[derive(Args)]
pub(crate) struct ShowConfig {
    /// Read the settings as if IGO_ENV were this
    #[arg(long, value_name = "NAME")]
    env: Option<OsString>,
}

impl ShowConfig {
    pub(crate) fn run(self, project: &Project) -> Result<()> {
        let settings = Settings::inherited(&project.root, self.env)?;
        let mut rows = defaults(project, &settings);
        for (key, entry) in settings.config.entries() {
            let origin = match &entry.origin {
                Origin::File(path) => {
                    path.strip_prefix(&project.root).unwrap_or(path).display().to_string()
                }
                other => other.to_string(),
            };
            rows.insert(say::plain(key), (say::plain(&masked(key, &entry.value)), Some(origin)));
        }

        let environment = settings.config.environment().map(say::plain);
        println!("IGO_ENV is {}.\n", environment.as_deref().unwrap_or("not set"));
        let keys = rows.keys().map(|key| key.chars().count()).max().unwrap_or_default();
        let values = rows.values().map(|(value, _)| value.chars().count().min(40)).max();
        let values = values.unwrap_or_default();
        for (key, (value, origin)) in rows {
            match origin {
                Some(origin) => println!("{key:keys$}  {value:values$}  {}", say::plain(&origin)),
                None => println!("{FAINT}{key:keys$}  {value:values$}  default{FAINT:#}"),
            }
        }
        println!("\nThe kill time is {:?}: delay + timeout + 5 s.", settings.kill_time());
        let refusals = settings.refusals(project);
        refusals.iter().for_each(|refusal| say::error(say::plain(&refusal.to_string())));
        ensure!(refusals.is_empty(), "the app would not start with these settings");
        Ok(())
    }
}

/// The defaults of every plugin that the project has, and of every pool that it names.
fn defaults(project: &Project, settings: &Settings) -> BTreeMap<String, (String, Option<String>)> {
    let pools = [Feature::Db, Feature::Cache].into_iter().filter(|pool| project.has(*pool));
    let mut named: Vec<_> = pools.map(|pool| format!("{}.main", pool.name())).collect();
    let set = settings.config.entries().keys();
    named.extend(set.filter_map(|key| Some(key.rsplit_once('.')?.0.to_owned())));

    let mut rows = BTreeMap::new();
    for Setting { key: pattern, default, .. } in DECLARED.iter() {
        let keys = match pattern.split_once(".*") {
            None if is_off(project, pattern) => continue,
            None => vec![pattern.to_string()],
            Some((kind, rest)) => {
                let pools = named
                    .iter()
                    .filter(|name| name.rsplit_once('.').is_some_and(|it| it.0 == kind));
                pools.map(|pool| format!("{pool}{rest}")).collect()
            }
        };
        let default = match pattern.as_str() {
            "shutdown.reserve" => format!("{:?}", settings.timeout / 5),
            _ => default.as_deref().unwrap_or("(not set)").to_owned(),
        };
        rows.extend(keys.iter().map(|key| (say::plain(key), (default.clone(), None))));
    }
    rows
}

/// A URL keeps only its scheme and host, since a webhook's path is as secret as a password.
fn masked(key: &str, value: &str) -> String {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        let words = "pass|pwd|secret|token|key|credential|auth|private|salt|pepper|sign|bearer";
        Regex::new(&format!("(?i){words}|cookie|session|dsn|licen[cs]e|jwt|hmac|seed")).unwrap()
    });
    // With any other `@` about, what looks like the host may be the rest of a password.
    static URL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([a-z][a-z0-9+]*://)([^@/?#]*@)?([\w.\[\]:,-]*)([/?#][^@]*)?$").unwrap()
    });
    // igo's own secrets are all URLs.
    let looks_like_url = || ["url", "uri"].iter().any(|word| key.to_lowercase().ends_with(word));
    let is_url = declaration(key).map_or_else(looks_like_url, |setting| setting.secret);
    let is_secret = declaration(key).is_none() && SECRET.is_match(key);
    match URL.captures(value) {
        Some(url) if !is_secret => {
            let hidden = |group, shown| url.get(group).map_or("", |_| shown);
            format!("{}{}{}{}", &url[1], hidden(2, "***@"), &url[3], hidden(4, "/***"))
        }
        _ if value.is_empty() => "\"\"".into(),
        _ if is_url || is_secret || value.contains("://") => MASK.into(),
        // A list of tables, or a connection string, has keys of its own.
        _ if declaration(key).is_none() && value.contains('=') && SECRET.is_match(value) => {
            MASK.into()
        }
        _ => value.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::masked;

    #[test]
    fn no_piece_of_a_secret_is_shown() {
        for (key, value, shown) in [
            ("db.main.url", "postgres://ann:hush@db:5432/shop", "postgres://***@db:5432/***"),
            ("db.main.url", "postgres://db?password=hush", "postgres://db/***"),
            ("db.main.url", "postgres://db?password=a@hush", "***"),
            ("db.main.url", "postgres://ann:hu/sh@db", "***"),
            ("db.main.url", "host=db password=hush", "***"),
            ("webhook.url", "https://example.com/hush", "https://example.com/***"),
            ("mail.api_key", "hush", "***"),
            ("mail.servers", r#"[{ name = "a", token = "hush" }]"#, "***"),
            ("mail.sender", "shop", "shop"),
            ("shutdown.second_signal", "ignore", "ignore"),
        ] {
            assert_eq!(masked(key, value), shown);
        }
    }
}
