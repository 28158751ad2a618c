//! A probe that is a command, such as `curl -f http://localhost:3000/health/ready || exit 1`.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    format::{
        interpolate::{Lookup, expand},
        shell,
    },
    model::{Command, Field, Form, HttpRequest, Probe, ProbeKind, Request, Value, Variables},
    source::{Place, file_name},
};

static LOCAL_URL: LazyLock<Regex> = LazyLock::new(|| {
    let host = r"localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]";
    Regex::new(&format!(r"^((?<scheme>https?)://)?({host})(:(?<port>\d+))?(?<path>/.*)?$")).unwrap()
});

/// Returns the probe that `command` makes, if there is a command. `variables` are the container's.
pub(super) fn probe(
    kind: ProbeKind,
    command: &Value<Command>,
    variables: &Variables,
) -> Option<Probe> {
    Some(match command {
        Value::Absent => return None,
        Value::Unknown(doubt) => Probe::unknown(kind, &doubt.place, &doubt.reason),
        Value::Known(command, origin) => follow(kind, command, &origin.place, variables)
            .unwrap_or_else(|reason| Probe::unknown(kind, &origin.place, &reason)),
    })
}

/// The error says why the command cannot be followed.
fn follow(
    kind: ProbeKind,
    command: &Command,
    place: &Place,
    variables: &Variables,
) -> Result<Probe, String> {
    const ONLY_URLS: &str = "the doctor follows only one call of curl or wget to localhost";
    let mut commands = shell::commands(&command.words);
    commands.retain(|words| words.first().is_some_and(|program| program != "exit"));
    let [words] = &commands[..] else { return Err(ONLY_URLS.into()) };
    let program = file_name(&words[0]);
    if !matches!(program, "curl" | "wget") {
        return Err(ONLY_URLS.into());
    }
    if program == "curl" && !words.iter().any(|word| is_fail_option(word)) {
        return Err("without --fail, curl succeeds whatever the app answers".into());
    }

    let mut words = words.clone();
    if shell::inline_script(&command.words).is_some() {
        for word in &mut words {
            *word = expand(word, &|name| look_up(variables, name))?;
        }
    }
    let url = words.iter().find_map(|word| LOCAL_URL.captures(word)).ok_or(ONLY_URLS)?;
    let part = |name, default: &str| {
        let text = url.name(name).map_or(default, |part| part.as_str());
        Value::at(text.to_owned(), place, Form::Derived)
    };
    let scheme = part("scheme", "http").read("a scheme", |scheme| Some(scheme.to_uppercase()));
    let port = part("port", if scheme.is("HTTPS") { "443" } else { "80" }).port();
    let request = Request::Http(Box::new(HttpRequest {
        path: Field::without_gap("path", part("path", "/")),
        scheme: Field::without_gap("scheme", scheme),
        is_local: true,
    }));
    Ok(Probe::new(kind, place, request, port))
}

/// Whether `word` is curl's `--fail`, or a group of short options such as `-fsS`.
fn is_fail_option(word: &str) -> bool {
    match word.strip_prefix("--") {
        Some(long) => matches!(long, "fail" | "fail-with-body"),
        None => word.starts_with('-') && word.contains('f'),
    }
}

fn look_up(variables: &Variables, name: &str) -> Lookup {
    match variables.get(name) {
        Value::Known(value, _) => Lookup::Set(value),
        Value::Absent => Lookup::Unset,
        Value::Unknown(_) => Lookup::Unknown,
    }
}
