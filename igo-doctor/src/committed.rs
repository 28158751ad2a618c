//! Secrets in files that git does not ignore.

use std::path::PathBuf;

use igo_project::{DOTENV, Secrets, settings::key_of_variable};
use toml_edit::{Document, Item, TableLike};

use crate::{
    finding::{Finding, Verdict},
    model::{Deployment, Value},
    source::{Place, Sources, file_name},
};

const ADVICE: &str = "Anybody who can read the repository can read it. In development, put it in a \
                      .env that git ignores. In production, use a variable or NAME_FILE.";

/// Notes each secret in the settings files, in `.env` and in the variables of the deployments.
pub(crate) fn secrets(
    sources: &Sources,
    files: &[PathBuf],
    deployments: &[Deployment],
) -> Vec<Finding> {
    let secrets = Secrets::of(&sources.root);
    let mut found = Vec::new();
    let is_settings = |name: &str| name.starts_with("igo.") && name.ends_with(".toml");
    for file in files.iter().filter(|file| is_settings(file_name(file))) {
        let Ok(source) = sources.open(file) else { continue };
        let Ok(document) = Document::parse(source.text.as_str()) else { continue };
        for (key, item) in leaves("", document.as_table()) {
            if item.as_str().is_some_and(|value| secrets.is_certain(&key, value)) {
                found.push((
                    key,
                    Place { source: source.clone(), range: item.span().unwrap_or_default() },
                ));
            }
        }
    }
    for (name, value) in deployments.iter().flat_map(|it| &it.process.variables.set) {
        if let Value::Known(value, origin) = value
            && files.contains(&origin.place.source.name)
            && origin.place.source.text.contains(value.as_str())
            && secrets.is_certain(&key_of_variable(name).unwrap_or(name.to_lowercase()), value)
        {
            found.push((name.clone(), origin.place.clone()));
        }
    }

    let note = |place: &Place, what: String| {
        Finding::new(Verdict::Note, "secret", place, what).because(ADVICE)
    };
    let dotenv = files.iter().filter(|file| file.as_os_str() == DOTENV);
    let dotenv =
        dotenv.map(|file| note(&Place::of_file(file), "git does not ignore this file".into()));
    let found = found
        .iter()
        .map(|(key, place)| note(place, format!("{key} is a secret in a committed file")));
    dotenv.chain(found).collect()
}

/// Every value that is not a table, with its dotted key.
fn leaves<'a>(prefix: &str, table: &'a dyn TableLike) -> Vec<(String, &'a Item)> {
    let below = |(name, item): (&str, &'a Item)| match item.as_table_like() {
        Some(inner) => leaves(&format!("{prefix}{name}."), inner),
        None => vec![(format!("{prefix}{name}"), item)],
    };
    table.iter().flat_map(below).collect()
}
