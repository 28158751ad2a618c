//! A pm2 ecosystem file. It is JavaScript, which is read here and never run.

use std::{ops::Range, sync::LazyLock, time::Duration};

use anyhow::Result;
use regex::Regex;

use super::exam::{Exam, Variables, insert, replace};

const DEFAULT_KILL: Duration = Duration::from_millis(1600);

/// A comment, a string, a word, or any other character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let string = |quote| format!(r"{quote}(?:\\.|[^\\{quote}])*{quote}");
    let strings = ['"', '\'', '`'].map(string).join("|");
    Regex::new(&format!(r"//[^\n]*|(?s:/\*.*?\*/)|{strings}|[\w$.]+|\S")).unwrap()
});

/// `key: value` in an object literal.
struct Property<'a> {
    key: &'a str,
    at: usize,
    value: Range<usize>,
    /// The place of its object's opening brace.
    object: usize,
}

pub(super) fn check(exam: &mut Exam<'_>) -> Result<()> {
    let (text, properties) = (exam.text, properties(exam.text));
    let value = |property: &Property<'_>| unquote(&text[property.value.clone()]);
    let scripts: Vec<_> = properties.iter().filter(|property| property.key == "script").collect();
    if scripts.is_empty() {
        exam.unreadable(0, "an app with a script in this file");
    }
    for script in &scripts {
        let get = |key| properties.iter().rfind(|it| it.object == script.object && it.key == key);
        let variables: Variables = (["env", "env_production"].into_iter().filter_map(get))
            .flat_map(|env| properties.iter().filter(|it| it.object == env.value.start))
            .filter(|it| value(it).len() < it.value.len() || is_literal(value(it)))
            .map(|variable| (variable.key.to_owned(), value(variable).to_owned()))
            .collect();
        let is_ours = exam.names_the_app(value(script)) || variables.contains_key("IGO_ENV");
        if !is_ours && scripts.len() > 1 {
            continue;
        }
        let needed = exam.settings(script.at, variables)?.kill_time();

        let place = |key| get(key).map_or(script.at, |property| property.at);
        let set = |key, new: String| match get(key) {
            Some(old) => replace(old.value.clone(), new),
            None => {
                let before = text[..script.at].rsplit('\n').next().unwrap_or_default();
                let gap = if before.trim().is_empty() { format!("\n{before}") } else { " ".into() };
                let quote = if text[script.at..].starts_with('"') { "\"" } else { "" };
                insert(script.at, format_args!("{quote}{key}{quote}: {new},{gap}"))
            }
        };
        match get("kill_timeout").map_or(Some(DEFAULT_KILL), |kill| millis(value(kill))) {
            Some(allowed) => {
                let fix = set("kill_timeout", needed.as_millis().to_string());
                exam.kill_time(place("kill_timeout"), "kill_timeout", (allowed, needed), fix);
            }
            None => {
                exam.unreadable(place("kill_timeout"), "kill_timeout, which is no plain number")
            }
        }
        if get("wait_ready").is_none_or(|wait| value(wait) == "false") {
            let why = "pm2 would count the app as up while it is still starting.";
            let fix = set("wait_ready", "true".into());
            exam.problem(place("wait_ready"), "wait_ready is off".into(), why, fix);
        }
    }
    Ok(())
}

fn properties(text: &str) -> Vec<Property<'_>> {
    let is_comment = |token: &str| token.starts_with("//") || token.starts_with("/*");
    let tokens: Vec<_> = TOKEN.find_iter(text).filter(|t| !is_comment(t.as_str())).collect();
    let mut found: Vec<Property<'_>> = Vec::new();
    // Each open bracket's place, and the property inside it whose value is being read.
    let mut open: Vec<(usize, Option<usize>)> = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        match (token.as_str(), open.last_mut()) {
            ("{" | "[" | "(", _) => open.push((token.start(), None)),
            (":", Some((object, reading @ None))) if index + 1 < tokens.len() => {
                let (key, start) = (tokens[index - 1], tokens[index + 1].start());
                *reading = Some(found.len());
                let (at, key, object) = (key.start(), unquote(key.as_str()), *object);
                found.push(Property { key, at, value: start..start, object });
            }
            (end @ ("," | "}" | "]" | ")"), Some((_, reading))) => {
                if let Some(property) = reading.take().map(|index| &mut found[index]) {
                    property.value.end = tokens[index - 1].end().max(property.value.start);
                }
                if end != "," {
                    open.pop();
                }
            }
            _ => {}
        }
    }
    found
}

fn unquote(text: &str) -> &str {
    text.trim_matches(['"', '\'', '`'])
}

fn is_literal(text: &str) -> bool {
    matches!(text, "true" | "false") || text.parse::<u64>().is_ok()
}

/// Reads `20000`, `20_000` and `20 * 1000`.
fn millis(expression: &str) -> Option<Duration> {
    let factors =
        expression.split('*').map(|factor| factor.trim().replace('_', "").parse::<f64>().ok());
    Duration::try_from_secs_f64(factors.product::<Option<f64>>()? / 1000.0).ok()
}
