//! `igo config`.

use std::{collections::BTreeMap, ffi::OsString};

use anstream::println;
use anyhow::{Result, ensure};
use clap::Args;
use igo_core::{__private::declared::Setting, config::Origin};
use igo_project::{
    DOTENV, Feature, Project, Secrets, plain,
    settings::{DECLARED, Settings, is_off},
};

use crate::{
    say::{self, FAINT},
    variables::{Purpose, Variables},
};

#[derive(Args)]
pub(crate) struct ShowConfig {
    /// Read the settings as if IGO_ENV were set to NAME
    #[arg(long, value_name = "NAME")]
    env: Option<OsString>,
}

impl ShowConfig {
    pub(crate) fn run(self, project: &Project) -> Result<()> {
        // A deployment has no `.env`, so that file must not show among its settings.
        let mut variables = match self.env.as_ref().map(|name| name.to_str()) {
            None | Some(Some("development")) => Variables::of(&project.root, Purpose::Development)?,
            Some(Some("test")) => Variables::of(&project.root, Purpose::Test)?,
            Some(_) => Variables::without_dotenv()?,
        };
        self.env.into_iter().for_each(|name| variables.set("IGO_ENV", name));
        let (settings, secrets) = (variables.settings(&project.root)?, Secrets::of(&project.root));
        let mut rows = defaults(project, &settings);
        for (key, entry) in settings.config.entries() {
            let origin = match &entry.origin {
                Origin::File(path) => {
                    path.strip_prefix(&project.root).unwrap_or(path).display().to_string()
                }
                Origin::Variable(name) if variables.adds(name) => format!("{name} in {DOTENV}"),
                other => other.to_string(),
            };
            // The value is the content of a file that is probably a secret. If the file was not
            // read, it is the path, where users easily put the secret itself by mistake.
            let is_from_file =
                matches!(&entry.origin, Origin::Variable(it) if it.ends_with("_FILE"));
            let value = if is_from_file { "***".into() } else { secrets.masked(key, &entry.value) };
            rows.insert(plain(key), (plain(&value), Some(origin)));
        }

        let environment = settings.config.environment().map(plain);
        println!("IGO_ENV is {}.\n", environment.as_deref().unwrap_or("not set"));
        let keys = rows.keys().map(|key| key.chars().count()).max().unwrap_or_default();
        let values = rows.values().map(|(value, _)| value.chars().count().min(40)).max();
        let values = values.unwrap_or_default();
        for (key, (value, origin)) in rows {
            match origin {
                Some(origin) => println!("{key:keys$}  {value:values$}  {}", plain(&origin)),
                None => println!("{FAINT}{key:keys$}  {value:values$}  default{FAINT:#}"),
            }
        }
        println!("\nThe kill time is {:?}: delay + timeout + 5 s.", settings.kill_time());
        for wanted in settings.features_wanted(|feature| project.has(feature)) {
            say::warning(plain(&wanted.to_string()));
        }
        let refusals = settings.refusals(project);
        for refusal in &refusals {
            say::error(plain(&refusal.error.to_string()));
        }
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
        rows.extend(keys.iter().map(|key| (plain(key), (default.clone(), None))));
    }
    rows
}
