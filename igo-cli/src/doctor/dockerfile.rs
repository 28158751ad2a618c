//! A Dockerfile's last stage.

use std::ops::Range;

use anyhow::Result;

use super::exam::{Exam, assignments, logical_lines, replace};

const SHELLED: &str =
    "The shell is PID 1 and keeps SIGTERM to itself, so the app is killed unwarned.";

struct Instruction<'a> {
    keyword: String,
    arguments: &'a str,
    range: Range<usize>,
}

pub(super) fn check(exam: &mut Exam<'_>) -> Result<()> {
    let mut stage = Vec::new();
    for (at, line) in logical_lines(exam.text) {
        let Some((keyword, arguments)) = line.split_once([' ', '\t']) else { continue };
        let (keyword, arguments, end) = (keyword.to_uppercase(), arguments.trim(), at + line.len());
        if keyword == "FROM" {
            stage.clear();
        }
        stage.push(Instruction { keyword, arguments, range: end - arguments.len()..end });
    }
    let all = |keyword: &'static str| stage.iter().filter(move |step| step.keyword == keyword);

    for Instruction { arguments, .. } in all("ENV") {
        match arguments.split_once([' ', '\t']).filter(|(name, _)| !name.contains('=')) {
            Some((name, value)) => exam.image.extend([(name.into(), value.trim().into())]),
            None => exam.image.extend(assignments(arguments)),
        }
    }
    let top = stage.first().map_or(0, |from| from.range.start);
    let settings = exam.settings(top, exam.image.clone())?;

    let entrypoint = all("ENTRYPOINT").next_back();
    entrypoint.into_iter().chain(all("CMD").next_back()).for_each(|step| check_form(exam, step));
    if let Some(signal) = all("STOPSIGNAL").next_back() {
        exam.stop_signal(signal.range.clone(), signal.arguments);
    }
    let http = settings.get("http.port");
    if let [exposed] = all("EXPOSE").collect::<Vec<_>>()[..]
        && exam.serves_http()
        && exposed.arguments.parse::<u16>().is_ok()
        && exposed.arguments != http
    {
        let what = format!("EXPOSE is {}, and http.port is {http}", exposed.arguments);
        let why =
            "Platforms that take the port from the image would send requests to the wrong one.";
        exam.problem(exposed.range.start, what, why, replace(exposed.range.clone(), http));
    }
    Ok(())
}

fn check_form(exam: &mut Exam<'_>, step: &Instruction<'_>) {
    let Instruction { keyword, arguments, range } = step;
    let joined = arguments.replace("\\\n", " ");
    let (form, script) = match serde_json::from_str::<Vec<String>>(&joined).as_deref() {
        Ok([shell, flag, script, ..]) if shell.ends_with("sh") && flag == "-c" => {
            ("runs a shell", script.clone())
        }
        Ok(_) => return,
        Err(_) => ("is in shell form", joined),
    };
    let last_command = script.rsplit([';', '&']).next().unwrap_or_default();
    if last_command.trim_start().starts_with("exec ") {
        return;
    }
    let needs_shell = script.contains(|c| "$&|;<>`*?()[]~#".contains(c));
    let words = shlex::split(&script).filter(|_| !needs_shell);
    let words = words.filter(|words| words.first().is_some_and(|first| !first.contains('=')));
    let fix = words.and_then(|words| {
        let quoted: Vec<_> = words.into_iter().map(|w| serde_json::json!(w).to_string()).collect();
        replace(range.clone(), format_args!("[{}]", quoted.join(", ")))
    });
    let what = format!("{keyword} {form}: write it as {keyword} [\"program\", \"argument\"]");
    exam.problem(range.start, what, SHELLED, fix);
}
