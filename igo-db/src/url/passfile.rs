//! libpq's password file, with lines of the form `host:port:database:user:password`.

use std::{fs, mem, path::Path};

use igo_core::{Result, anyhow::Context};

/// Returns the password on the first line whose first four fields match `login`.
pub(super) fn look_up(file: &Path, login: [&str; 4]) -> Result<Option<String>> {
    let text = fs::read_to_string(file);
    let text = text.with_context(|| format!("cannot read the passfile {}", file.display()))?;
    for line in text.trim_start_matches('\u{feff}').lines() {
        let fields = fields(line);
        let matches = fields.iter().zip(login).all(|(field, part)| field == "*" || field == part);
        if matches && let Some(password) = fields.get(4) {
            return Ok(Some(password.clone()));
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
