//! Whether the stop signal reaches the app, or stays with a shell that started it.

use std::path::Path;

use igo_project::{Feature, kube_name};

use super::Judge;
use crate::{
    finding::{Finding, Verdict},
    format::shell::{self, Action},
    model::{Content, Doubt, Form, Process, Value},
    source::{Place, file_name, normalize},
};

const RULE: &str = "command";
const SHELLS: [&str; 6] = ["sh", "bash", "dash", "ash", "zsh", "ksh"];
/// Programs that `exec` the command in their arguments, or forward every signal to it.
const WRAPPERS: &str = "exec env tini tini-static dumb-init catatonit docker-init gosu su-exec setpriv \
                        chpst nice ionice nohup chrt taskset prlimit stdbuf";
const MAX_SCRIPTS: usize = 5;

/// What a command turns out to start.
#[derive(Debug)]
pub(super) enum Launch {
    App,
    /// One of the project's scripts, such as `migrate`.
    Script,
    /// The app, as the child process of a shell that keeps running.
    BehindShell(Place),
    Unknown(Doubt),
}

impl PartialEq for Launch {
    fn eq(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }
}

impl Judge<'_> {
    /// Judges the command, and adds to `process` what its scripts and wrappers set on the way.
    pub(super) fn command(&mut self, process: &mut Process) -> Launch {
        let (command, origin) = match process.command.clone() {
            Value::Known(command, origin) => (command, origin),
            unknown => {
                let absent = Doubt::new(&self.deployment.place, "there is no command");
                let doubt = if let Value::Unknown(doubt) = unknown { doubt } else { absent };
                self.not_checked(RULE, "whether the app gets the stop signal", &doubt);
                return Launch::Unknown(doubt);
            }
        };
        let launch = self.follow(&command.words, &origin.place, process, 0);
        match &launch {
            Launch::Script
                if command.words.iter().any(|it| it == "migrate")
                    && !self.project.has(Feature::Db) =>
            {
                let why = "The image has no such program. Delete this, or run `igo enable db`.";
                self.say(
                    Verdict::Wrong,
                    RULE,
                    &origin.place,
                    "this runs migrate, and db is off",
                    why,
                );
            }
            _ if self.deployment.is_one_shot => {}
            Launch::Script => self.sound(RULE, &origin.place, "this runs a script"),
            Launch::App => self.sound(RULE, &origin.place, "the app gets the stop signal itself"),
            Launch::Unknown(doubt) => {
                self.not_checked(RULE, "whether the app gets the stop signal", doubt)
            }
            Launch::BehindShell(place) => {
                let why = "The shell keeps the stop signal to itself, so the app is killed without warning. \
                           Start the app directly, or put `exec` before it.";
                let plain = exec_form(&command.words).filter(|_| command.has_exec_form);
                let finding =
                    Finding::new(Verdict::Wrong, RULE, place, "a shell starts the app, and stays");
                self.findings
                    .push(finding.because(why).fixed_by(plain.and_then(|it| origin.replace(it))));
            }
        }
        launch
    }

    fn follow(
        &self,
        words: &[String],
        place: &Place,
        process: &mut Process,
        depth: usize,
    ) -> Launch {
        let unknown = |reason: &str| Launch::Unknown(Doubt::new(place, reason));
        let Some((program, arguments)) = words.split_first().filter(|_| depth < MAX_SCRIPTS) else {
            return unknown("the app was not found in this command");
        };
        let name = file_name(program);
        if let Some(launch) = self.own_program(program, process) {
            launch
        } else if matches!(name, "igo" | "cargo") && arguments.first().is_some_and(|it| it == "run")
        {
            Launch::App
        } else if WRAPPERS.split_whitespace().any(|wrapper| wrapper == name) {
            let is_program = |word: &String| {
                self.own_program(word, process).is_some()
                    || SHELLS
                        .into_iter()
                        .chain(WRAPPERS.split_whitespace())
                        .any(|it| it == file_name(word))
                    || word.contains('/') && !word.contains('=')
                    || word.ends_with(".sh")
            };
            // `gosu myapp myapp` names a user first.
            let takes_a_user = usize::from(matches!(name, "gosu" | "su-exec"));
            let start = arguments
                .iter()
                .skip(takes_a_user)
                .position(is_program)
                .map_or(arguments.len(), |it| it + takes_a_user);
            for (name, value) in arguments[..start].iter().filter_map(|word| word.split_once('=')) {
                process.variables.insert(name, Value::at(value.into(), place, Form::Derived));
            }
            self.follow(&arguments[start..], place, process, depth + 1)
        } else if SHELLS.contains(&name) {
            let options = arguments.iter().take_while(|word| word.starts_with('-')).count();
            let is_inline =
                arguments[..options].iter().any(|it| !it.starts_with("--") && it.contains('c'));
            match &arguments[options..] {
                [script, rest @ ..] if is_inline => self.script(
                    script,
                    rest.get(1..).unwrap_or_default(),
                    &|_| place.clone(),
                    process,
                    depth,
                ),
                [file, rest @ ..] => self
                    .script_file(file, rest, true, process, depth)
                    .unwrap_or_else(|| unknown("this script was not found")),
                [] => unknown("this shell has no script"),
            }
        } else {
            let launch = self.script_file(program, arguments, false, process, depth);
            launch.unwrap_or_else(|| {
                unknown("it is not known whether this program passes the signal on to the app")
            })
        }
    }

    /// Follows the script at `path`. Returns `None` if it is not found or is not run by a shell.
    fn script_file(
        &self,
        path: &str,
        arguments: &[String],
        is_for_shell: bool,
        process: &mut Process,
        depth: usize,
    ) -> Option<Launch> {
        let file = self.open(&self.find_program(path, process)?)?;
        (is_for_shell || is_shell_script(path, &file.text))
            .then(|| self.script(&file.text, arguments, &|range| file.at(range), process, depth))
    }

    /// Follows a script to the step that starts the app.
    fn script(
        &self,
        script: &str,
        arguments: &[String],
        place_of: &dyn Fn(std::ops::Range<usize>) -> Place,
        process: &mut Process,
        depth: usize,
    ) -> Launch {
        let unknown = |range, reason: &str| Launch::Unknown(Doubt::new(&place_of(range), reason));
        let Some(steps) = shell::steps(script) else {
            return unknown(0..0, "this script cannot be parsed");
        };
        let (mut traps, mut outcome) =
            (false, unknown(0..0, "the app was not found in this script"));
        for step in steps {
            let place = place_of(step.range.clone());
            let (words, is_forked) = match step.action {
                Action::Run(words, is_forked) => (words, is_forked),
                Action::Export(name, value) => {
                    let value = value
                        .filter(|_| step.is_certain)
                        .map(|it| Value::at(it, &place, Form::Derived));
                    process.variables.insert(
                        name,
                        value.unwrap_or(Value::unknown(&place, "the script works this out")),
                    );
                    continue;
                }
            };
            let spread = |word: String| {
                if matches!(&*word, "$@" | "${@}" | "$*") { arguments.to_vec() } else { vec![word] }
            };
            let words: Vec<_> = words.into_iter().flat_map(spread).collect();
            match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                ["trap", ..] => traps = true,
                ["." | "source", ..] => {
                    process.variables.secrets =
                        Some(Doubt::new(&place, "this file may set variables"))
                }
                ["cd", to] => {
                    let from = process
                        .folder
                        .take()
                        .filter(|_| step.is_certain && !to.contains(['$', '`', '~']));
                    process.folder = from.map(|from| normalize(&from.join(to)));
                }
                [first, ..] => {
                    let replaces = first == "exec" && !is_forked;
                    let mut inner = process.clone();
                    match self.follow(&words, &place, &mut inner, depth + 1) {
                        Launch::Script if !matches!(outcome, Launch::App) => {
                            outcome = Launch::Script
                        }
                        Launch::Script => {}
                        Launch::Unknown(doubt)
                            if replaces && words.len() > 1 && outcome != Launch::App =>
                        {
                            outcome = Launch::Unknown(doubt);
                        }
                        Launch::Unknown(_) => {}
                        Launch::App if replaces => (*process, outcome) = (inner, Launch::App),
                        Launch::App if traps || script[step.range.end..].contains("trap ") => {
                            return unknown(
                                step.range,
                                "the script may pass the signal on by itself",
                            );
                        }
                        Launch::App => return Launch::BehindShell(place),
                        behind_shell => return behind_shell,
                    }
                }
                [] => {}
            }
        }
        outcome
    }

    /// The app or one of its scripts, if `program` is one of those.
    fn own_program(&self, program: &str, process: &Process) -> Option<Launch> {
        let name = file_name(program);
        let is_script = |file: &std::path::PathBuf| {
            file.starts_with("src/bin")
                && file
                    .iter()
                    .nth(2)
                    .is_some_and(|it| Path::new(it).file_stem().is_some_and(|it| it == name))
        };
        if kube_name(name) == kube_name(&self.project.name)
            || matches!(self.find_program(program, process), Some(Content::App))
        {
            Some(Launch::App)
        } else {
            self.files.iter().any(is_script).then_some(Launch::Script)
        }
    }

    fn find_program(&self, program: &str, process: &Process) -> Option<Content> {
        let folders = process
            .folder
            .iter()
            .map(AsRef::as_ref)
            .chain(["/usr/local/bin", "/usr/bin", "/bin"].map(Path::new));
        let mut paths = folders.map(|folder| normalize(&folder.join(program)));
        paths.find_map(|path| self.content(&process.files, &path).ok()?)
    }
}

fn is_shell_script(name: &str, text: &str) -> bool {
    match text.lines().next().and_then(|first| first.strip_prefix("#!")) {
        Some(interpreter) => interpreter.split(' ').any(|word| SHELLS.contains(&file_name(word))),
        None => name.ends_with(".sh"),
    }
}

/// Converts `sh -c LINE` to exec form (a JSON list), if the line uses no shell features.
fn exec_form(words: &[String]) -> Option<String> {
    let [_, flag, line] = words else { return None };
    let needs_shell = flag != "-c" || line.contains(|c| "$&|;<>`*?()[]~#=\n".contains(c));
    let words = shlex::split(line).filter(|_| !needs_shell)?;
    Some(format!(
        "[{}]",
        Vec::from_iter(words.iter().map(|it| serde_json::json!(it).to_string())).join(", ")
    ))
}
