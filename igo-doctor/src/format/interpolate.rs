//! Expansion of `$NAME` and `${NAME:-default}`, as in Compose files and Dockerfiles.

use super::MAX_DEPTH;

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

/// Returns the position of the `}` that matches a `{` just before `text`.
fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 1;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })
}
