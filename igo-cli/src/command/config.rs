//! `igo config`.

use std::{collections::BTreeMap, ffi::OsString};

use anstream::println;
use anyhow::{Result, ensure};
use clap::Args;
use igo_core::{
    __private::declared::Setting,
    config::{Entry, Origin},
};
use igo_project::{
    DOTENV, Feature, Project, Secrets, plain,
    settings::{DECLARED, Settings, is_off},
};

use crate::{
    launch::variables::{Purpose, Variables},
    say::{self, FAINT},
};

#[derive(Args)]
pub(crate) struct ShowConfig {
    /// Read the settings as if IGO_ENV were set to NAME
    #[arg(long, value_name = "NAME")]
    env: Option<OsString>,
}

/// The widest that the column of values gets. A longer value sticks out of it.
const MAX_VALUE_WIDTH: usize = 40;

/// One setting as it is shown.
struct Row {
    value: String,
    /// `None` for a default.
    origin: Option<String>,
}

impl ShowConfig {
    pub(crate) fn run(self, project: &Project) -> Result<()> {
        let variables = self.variables(project)?;
        let settings = variables.settings(&project.root)?;
        let secrets = Secrets::of(&project.root);
        let mut rows = defaults(project, &settings);
        for (key, entry) in settings.config.entries() {
            let value = plain(&shown_value(key, entry, &secrets));
            let origin = plain(&shown_origin(&entry.origin, project, &variables));
            rows.insert(plain(key), Row { value, origin: Some(origin) });
        }

        let environment = settings.config.environment().map(plain);
        println!("IGO_ENV is {}.\n", environment.as_deref().unwrap_or("not set"));
        print_table(&rows);
        println!(
            "\nThe kill time is {:?}: {}.",
            settings.kill_time(),
            settings.kill_time_formula()
        );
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

    fn variables(&self, project: &Project) -> Result<Variables> {
        let Some(environment) = &self.env else {
            return Variables::of(&project.root, Purpose::Development);
        };
        let mut variables = match environment.to_str() {
            Some("development") => Variables::of(&project.root, Purpose::Development)?,
            Some("test") => Variables::of(&project.root, Purpose::Test)?,
            // A deployment has no `.env`, so that file must not show among its settings.
            _ => Variables::without_dotenv()?,
        };
        variables.set("IGO_ENV", environment);
        Ok(variables)
    }
}

fn shown_value(key: &str, entry: &Entry, secrets: &Secrets) -> String {
    match &entry.origin {
        // The value is the content of a file that is probably a secret. If the file was not
        // read, it is the path, where users easily put the secret itself by mistake.
        Origin::Variable(name) if name.ends_with("_FILE") => "***".into(),
        _ => secrets.masked(key, &entry.value),
    }
}

fn shown_origin(origin: &Origin, project: &Project, variables: &Variables) -> String {
    match origin {
        Origin::File(path) => {
            path.strip_prefix(&project.root).unwrap_or(path).display().to_string()
        }
        Origin::Variable(name) if variables.adds(name) => format!("{name} in {DOTENV}"),
        other => other.to_string(),
    }
}

fn print_table(rows: &BTreeMap<String, Row>) {
    let key_width = rows.keys().map(|key| key.chars().count()).max().unwrap_or_default();
    let value_width = rows.values().map(|row| row.value.chars().count()).max().unwrap_or_default();
    let value_width = value_width.min(MAX_VALUE_WIDTH);
    for (key, Row { value, origin }) in rows {
        let columns = format!("{key:key_width$}  {value:value_width$}");
        match origin {
            Some(origin) => println!("{columns}  {origin}"),
            None => println!("{FAINT}{columns}  default{FAINT:#}"),
        }
    }
}

/// The defaults of every plugin that the project has, and of every pool that it names.
fn defaults(project: &Project, settings: &Settings) -> BTreeMap<String, Row> {
    let pools = [Feature::Db, Feature::Cache].into_iter().filter(|pool| project.has(*pool));
    let mut sections: Vec<_> = pools.map(|pool| format!("{}.main", pool.name())).collect();
    sections
        .extend(settings.config.entries().keys().filter_map(|key| parent(key)).map(String::from));

    let mut rows = BTreeMap::new();
    for Setting { key: pattern, default, .. } in DECLARED.iter() {
        let keys = match pattern.split_once(".*") {
            None if is_off(project, pattern) => continue,
            None => vec![pattern.to_string()],
            Some((kind, rest)) => {
                let named = sections.iter().filter(|section| parent(section) == Some(kind));
                named.map(|section| format!("{section}{rest}")).collect()
            }
        };
        let default = match pattern.as_str() {
            "shutdown.reserve" => format!("{:?}", settings.timeout / 5),
            _ => default.as_deref().unwrap_or("(not set)").to_owned(),
        };
        for key in keys {
            rows.insert(plain(&key), Row { value: default.clone(), origin: None });
        }
    }
    rows
}

/// A dotted key without its last part.
fn parent(key: &str) -> Option<&str> {
    key.rsplit_once('.').map(|(parent, _)| parent)
}
