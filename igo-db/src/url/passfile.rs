//! libpq's password file, with lines of the form `host:port:database:user:password`.

use std::{fs, mem, path::Path};

use igo_core::{Result, anyhow::Context};

/// Returns the password on the first line that has one of a group's host names, and the port,
/// database and user in `login`. Each group of `hosts` is tried only if the earlier ones have no line.
pub(super) fn look_up(
    file: &Path,
    hosts: &[Vec<&str>],
    login: [&str; 3],
) -> Result<Option<String>> {
    let text = fs::read_to_string(file);
    let text = text.with_context(|| format!("cannot read the passfile {}", file.display()))?;
    let fits = |field: &str, value: &str| field == "*" || field == value;
    for names in hosts {
        for line in text.trim_start_matches('\u{feff}').lines() {
            if let [host, port, database, user, password, ..] = &fields(line)[..]
                && names.iter().any(|name| fits(host, name))
                && [port, database, user].iter().zip(login).all(|(field, value)| fits(field, value))
            {
                return Ok(Some(password.clone()));
            }
        }
    }
    Ok(None)
}

/// Splits a line at each colon. A backslash escapes the next character.
fn fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}
