//! Secrets in files that git does not ignore.

use std::path::PathBuf;

use igo_project::{DOTENV, Secrets, is_settings_file, settings::key_of_variable};
use toml_edit::{Document, Item, TableLike};

use crate::{
    finding::Finding,
    model::{Deployment, Value},
    source::{Place, Sources},
};

const ADVICE: &str = "Anybody who can read the repository can read it. In development, put it in a \
                      .env that git ignores. In production, use a variable or NAME_FILE.";

/// A CI has no `.env`, so this file is where an app's secrets get their stand-ins.
const TEST_FILE: &str = "igo.test.toml";

/// Notes each secret in the settings files, in `.env` and in the variables of the deployments.
pub(crate) fn secrets(
    sources: &Sources,
    files: &[PathBuf],
    deployments: &[Deployment],
) -> Vec<Finding> {
    let secrets = Secrets::of(&sources.root);
    let mut findings = Vec::new();
    if files.iter().any(|file| file.as_os_str() == DOTENV) {
        findings
            .push(note(&Place::of_file(DOTENV.as_ref()), "git does not ignore this file".into()));
    }
    for file in files.iter().filter(|file| is_settings_file(file) && !file.ends_with(TEST_FILE)) {
        let Ok(source) = sources.open(file) else { continue };
        let Ok(document) = Document::parse(source.text.as_str()) else { continue };
        for (key, item) in leaves("", document.as_table()) {
            if item.as_str().is_some_and(|value| secrets.is_certain(&key, value)) {
                findings.push(committed(&key, &source.at(item.span().unwrap_or_default())));
            }
        }
    }
    for (name, value) in deployments.iter().flat_map(|deployment| &deployment.process.variables.set)
    {
        if let Value::Known(value, origin) = value
            && files.contains(&origin.place.source.name)
            && origin.place.source.text.contains(value.as_str())
            && secrets.is_certain(&key_of_variable(name).unwrap_or(name.to_lowercase()), value)
        {
            findings.push(committed(name, &origin.place));
        }
    }
    findings
}

fn committed(key: &str, place: &Place) -> Finding {
    note(place, format!("{key} is a secret in a committed file"))
}

fn note(place: &Place, what: String) -> Finding {
    Finding::note("secret", place, what).because(ADVICE)
}

/// Every value that is not a table, with its dotted key.
fn leaves<'a>(prefix: &str, table: &'a dyn TableLike) -> Vec<(String, &'a Item)> {
    let mut found = Vec::new();
    for (name, item) in table.iter() {
        match item.as_table_like() {
            Some(inner) => found.extend(leaves(&format!("{prefix}{name}."), inner)),
            None => found.push((format!("{prefix}{name}"), item)),
        }
    }
    found
}
