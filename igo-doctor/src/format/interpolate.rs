//! Expansion of `$NAME` and `${NAME:-default}`, as in Compose files and Dockerfiles.

use super::MAX_DEPTH;

const MAX_LENGTH: usize = 1 << 16;

/// The result of looking up a variable during expansion.
pub(crate) enum Lookup {
    Set(String),
    /// The files do not set the variable, though whoever runs the tool may set it.
    Unset,
    Unknown,
}

/// Expands the variables in `text`. An unset variable takes its default, as it would if the real
/// tool ran in an empty environment. If it has no default, the error names the variable.
pub(crate) fn expand(text: &str, look_up: &dyn Fn(&str) -> Lookup) -> Result<String, String> {
    if text.matches("${").count() > MAX_DEPTH {
        return Err("this has too many variables".into());
    }
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        expanded += before;
        let (reference, following) = split_reference(after);
        if reference.is_empty() {
            expanded.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
            continue;
        }
        expanded += &resolve(reference, look_up)?;
        if expanded.len() > MAX_LENGTH {
            return Err("this is too long".into());
        }
        rest = following;
    }
    Ok(expanded + rest)
}

/// Splits the text after a `$` into the reference, without its braces, and what follows it.
fn split_reference(text: &str) -> (&str, &str) {
    if let Some(inside) = text.strip_prefix('{')
        && let Some(end) = closing_brace(inside)
    {
        return (&inside[..end], &inside[end + 1..]);
    }
    split_name(text)
}

fn split_name(text: &str) -> (&str, &str) {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    text.split_at(end.unwrap_or(text.len()))
}

/// Returns the value of a reference such as `NAME` or `NAME:-default`.
fn resolve(reference: &str, look_up: &dyn Fn(&str) -> Lookup) -> Result<String, String> {
    let (name, modifier) = split_name(reference);
    let value = match look_up(name) {
        Lookup::Set(value) if value.is_empty() && modifier.starts_with(':') => Lookup::Unset,
        value => value,
    };
    match (value, modifier.trim_start_matches(':').split_at_checked(1)) {
        (Lookup::Set(value), None | Some(("-" | "?", _))) => Ok(value),
        (Lookup::Set(_), Some(("+", word))) | (Lookup::Unset, Some(("-", word))) => {
            expand(word, look_up)
        }
        (Lookup::Unset, Some(("+", _))) => Ok(String::new()),
        _ => Err(format!("this depends on ${name}, which is set elsewhere")),
    }
}

/// Returns the position of the `}` that matches a `{` just before `text`.
fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 1;
    for (position, byte) in text.bytes().enumerate() {
        match byte {
            b'{' => depth += 1,
            b'}' if depth == 1 => return Some(position),
            b'}' => depth -= 1,
            _ => {}
        }
    }
    None
}
