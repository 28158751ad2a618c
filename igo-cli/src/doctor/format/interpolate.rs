//! `$NAME` and `${NAME:-default}`, as Compose and Dockerfiles have them.

use super::MAX_DEPTH;

/// What a variable is, where a file is read.
pub(in crate::doctor) enum Lookup {
    Set(String),
    /// It has no value of its own, though whoever runs the tool may give it one.
    Unset,
    Unknown,
}

/// A default counts, since the real tool takes it in an empty shell. A variable without one is
/// unknown, and the error names it.
pub(in crate::doctor) fn expand(
    text: &str,
    look_up: &dyn Fn(&str) -> Lookup,
) -> Result<String, String> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if text.matches("${").count() > MAX_DEPTH {
        return Err("this has too many variables".into());
    }
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        expanded += before;
        let (reference, length) = match after.strip_prefix('{').and_then(closing_brace) {
            Some(end) => (&after[1..=end], end + 2),
            None => {
                after.find(|c| !is_name(c)).map_or((after, after.len()), |end| (&after[..end], end))
            }
        };
        if reference.is_empty() {
            expanded.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
            continue;
        }
        let (name, modifier) =
            reference.split_at(reference.find(|c| !is_name(c)).unwrap_or(reference.len()));
        let value = match look_up(name) {
            Lookup::Set(value) if value.is_empty() && modifier.starts_with(':') => Lookup::Unset,
            value => value,
        };
        expanded += &match (value, modifier.trim_start_matches(':').split_at_checked(1)) {
            (Lookup::Set(value), None | Some(("-" | "?", _))) => value,
            (Lookup::Set(_), Some(("+", word))) | (Lookup::Unset, Some(("-", word))) => {
                expand(word, look_up)?
            }
            (Lookup::Unset, Some(("+", _))) => String::new(),
            _ => return Err(format!("this depends on ${name}, which is set elsewhere")),
        };
        if expanded.len() > 1 << 16 {
            return Err("this is too long".into());
        }
        rest = &after[length..];
    }
    Ok(expanded + rest)
}

/// Where the brace closes that was opened just before `text`.
fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 1;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })
}
