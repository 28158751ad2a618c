//! Whether the stop signal reaches the app, or stays with a shell that started it.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    rc::Rc,
};

use igo_project::{Feature, kube_name};

use super::Judge;
use crate::{
    finding::Finding,
    format::shell::{self, Action, SHELLS},
    model::{Command, Content, Doubt, Form, Origin, Process, Value},
    source::{Place, Source, file_name, normalize},
};

const RULE: &str = "command";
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

/// A shell script that may start the app.
struct Script<'a> {
    text: &'a str,
    arguments: &'a [String],
    /// Maps a range of the text to its place in a file.
    place_of: &'a dyn Fn(Range<usize>) -> Place,
}

impl Launch {
    fn unknown(place: &Place, reason: &str) -> Self {
        Self::Unknown(Doubt::new(place, reason))
    }
}

impl Judge<'_> {
    /// Judges the command, and adds to `process` what its scripts and wrappers set on the way.
    pub(super) fn command(&mut self, process: &mut Process) -> Launch {
        let doubt = match process.command.clone() {
            Value::Known(command, origin) => {
                let launch = self.follow(&command.words, &origin.place, process, 0);
                self.judge_launch(&launch, &command, &origin);
                return launch;
            }
            Value::Unknown(doubt) => doubt,
            Value::Absent => Doubt::new(&self.deployment.place, "there is no command"),
        };
        self.not_checked(RULE, "whether the app gets the stop signal", &doubt);
        Launch::Unknown(doubt)
    }

    fn judge_launch(&mut self, launch: &Launch, command: &Command, origin: &Origin) {
        let migrates = command.words.iter().any(|word| self.project.script_name(word) == "migrate");
        match launch {
            Launch::Script if migrates && !self.project.has(Feature::Db) => {
                let what = "this runs migrate, and db is off";
                let why = "The image has no such program. Delete this, or run `igo enable db`.";
                self.report(Finding::wrong(RULE, &origin.place, what).because(why));
            }
            _ if self.deployment.is_one_shot => {}
            Launch::Script => self.sound(RULE, &origin.place, "this runs a script"),
            Launch::App => self.sound(RULE, &origin.place, "the app gets the stop signal itself"),
            Launch::Unknown(doubt) => {
                self.not_checked(RULE, "whether the app gets the stop signal", doubt)
            }
            Launch::BehindShell(place) => {
                let what = "a shell starts the app, and stays";
                let why = "The shell keeps the stop signal to itself, so the app is killed without \
                           warning. Start the app directly, or put `exec` before it.";
                let fix = exec_form(command).and_then(|list| origin.replace(list));
                self.report(Finding::wrong(RULE, place, what).because(why).fixed_by(fix));
            }
        }
    }

    /// Follows a command through wrappers and shells to the program that it starts.
    fn follow(
        &mut self,
        words: &[String],
        place: &Place,
        process: &mut Process,
        depth: usize,
    ) -> Launch {
        let Some((program, arguments)) = words.split_first().filter(|_| depth < MAX_SCRIPTS) else {
            return Launch::unknown(place, "the app was not found in this command");
        };
        let name = file_name(program);
        let own = self.own_program(program, process);
        if own.is_some() || is_wrapper(name) || SHELLS.contains(&name) {
            self.require_program(program, place, process);
        }
        if let Some(launch) = own {
            launch
        } else if matches!(name, "igo" | "cargo")
            && arguments.first().is_some_and(|verb| verb == "run")
        {
            Launch::App
        } else if is_wrapper(name) {
            let (options, wrapped) =
                arguments.split_at(self.start_of_wrapped(name, arguments, process));
            for (name, value) in options.iter().filter_map(|word| word.split_once('=')) {
                process.variables.insert(name, Value::at(value.into(), place, Form::Derived));
            }
            self.follow(wrapped, place, process, depth + 1)
        } else if SHELLS.contains(&name) {
            self.follow_shell(arguments, place, process, depth)
        } else if let Some(file) = self.open_program(program, process)
            && is_shell_script(program, &file.text)
        {
            if let Some(shell) = shell_of(&file.text) {
                self.require_program(shell, &file.top(), process);
            }
            self.follow_file(&file, arguments, process, depth)
        } else {
            let reason = "it is not known whether this program passes the signal on to the app";
            Launch::unknown(place, reason)
        }
    }

    /// Returns the index of the program that `wrapper` starts, among its `arguments`.
    fn start_of_wrapped(&self, wrapper: &str, arguments: &[String], process: &Process) -> usize {
        let is_program = |word: &str| {
            self.own_program(word, process).is_some()
                || SHELLS.contains(&file_name(word))
                || is_wrapper(file_name(word))
                || (word.contains('/') && !word.contains('='))
                || word.ends_with(".sh")
        };
        // `gosu myapp myapp` names a user first.
        let first = if matches!(wrapper, "gosu" | "su-exec") { 1 } else { 0 };
        (first..arguments.len())
            .find(|index| is_program(&arguments[*index]))
            .unwrap_or(arguments.len())
    }

    /// Follows a shell that is started with `arguments`.
    fn follow_shell(
        &mut self,
        arguments: &[String],
        place: &Place,
        process: &mut Process,
        depth: usize,
    ) -> Launch {
        let count = arguments.iter().take_while(|word| word.starts_with('-')).count();
        let (options, operands) = arguments.split_at(count);
        let is_inline =
            options.iter().any(|option| !option.starts_with("--") && option.contains('c'));
        match operands {
            [text, rest @ ..] if is_inline => {
                // The word after the script becomes `$0`.
                let arguments = rest.get(1..).unwrap_or_default();
                let script = Script { text, arguments, place_of: &|_| place.clone() };
                self.follow_script(&script, process, depth)
            }
            [path, arguments @ ..] => match self.open_program(path, process) {
                Some(file) => self.follow_file(&file, arguments, process, depth),
                None => Launch::unknown(place, "this script was not found"),
            },
            [] => Launch::unknown(place, "this shell has no script"),
        }
    }

    fn follow_file(
        &mut self,
        file: &Rc<Source>,
        arguments: &[String],
        process: &mut Process,
        depth: usize,
    ) -> Launch {
        let script = Script { text: &file.text, arguments, place_of: &|range| file.at(range) };
        self.follow_script(&script, process, depth)
    }

    /// Follows a script to the step that starts the app.
    fn follow_script(
        &mut self,
        script: &Script<'_>,
        process: &mut Process,
        depth: usize,
    ) -> Launch {
        let top = (script.place_of)(0..0);
        let Some(steps) = shell::steps(script.text) else {
            return Launch::unknown(&top, "this script cannot be parsed");
        };
        let mut outcome = Launch::unknown(&top, "the app was not found in this script");
        let mut has_trap = false;
        for step in steps {
            let place = (script.place_of)(step.range.clone());
            let (words, is_forked) = match step.action {
                Action::Run { words, is_forked } => (script.with_arguments(words), is_forked),
                Action::Export { name, value } => {
                    let value = match value {
                        Some(value) if step.is_certain => Value::at(value, &place, Form::Derived),
                        _ => Value::unknown(&place, "the script works this out"),
                    };
                    process.variables.insert(name, value);
                    continue;
                }
            };
            match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                ["trap", ..] => has_trap = true,
                ["." | "source", ..] => {
                    process.variables.secrets =
                        Some(Doubt::new(&place, "this file may set variables"))
                }
                ["cd", to] => {
                    let is_known = step.is_certain && !to.contains(['$', '`', '~']);
                    process.folder = match &process.folder {
                        Some(from) if is_known => Some(normalize(&from.join(to))),
                        _ => None,
                    };
                }
                [first, ..] => {
                    let replaces_shell = first == "exec" && !is_forked;
                    let has_found_app = matches!(outcome, Launch::App);
                    let mut inner = process.clone();
                    match self.follow(&words, &place, &mut inner, depth + 1) {
                        Launch::App if replaces_shell => {
                            *process = inner;
                            outcome = Launch::App;
                        }
                        Launch::App
                            if has_trap || script.text[step.range.end..].contains("trap ") =>
                        {
                            let reason = "the script may pass the signal on by itself";
                            return Launch::unknown(&place, reason);
                        }
                        Launch::App => return Launch::BehindShell(place),
                        launch @ Launch::BehindShell(_) => return launch,
                        _ if has_found_app => {}
                        Launch::Script => outcome = Launch::Script,
                        launch @ Launch::Unknown(_) if replaces_shell && words.len() > 1 => {
                            outcome = launch
                        }
                        Launch::Unknown(_) => {}
                    }
                }
                [] => {}
            }
        }
        outcome
    }

    /// The app or one of its scripts, if `program` is one of those.
    pub(super) fn own_program(&self, program: &str, process: &Process) -> Option<Launch> {
        let name = file_name(program);
        let is_script = |file: &PathBuf| {
            let entry = file.strip_prefix("src/bin").ok().and_then(|below| below.iter().next());
            let stem = entry.and_then(|entry| Path::new(entry).file_stem());
            stem.is_some_and(|stem| stem == name || stem == self.project.script_name(name))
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
        let on_path = ["/usr/local/bin", "/usr/bin", "/bin"].map(Path::new);
        let folders = process.folder.as_deref().into_iter().chain(on_path);
        let mut paths = folders.map(|folder| normalize(&folder.join(program)));
        paths.find_map(|path| self.content(&process.files, &path).ok()?)
    }

    fn open_program(&self, program: &str, process: &Process) -> Option<Rc<Source>> {
        self.open(&self.find_program(program, process)?)
    }
}

impl Script<'_> {
    /// Replaces each `$@` in `words` by the script's arguments.
    fn with_arguments(&self, words: Vec<String>) -> Vec<String> {
        let mut expanded = Vec::new();
        for word in words {
            match word.as_str() {
                "$@" | "${@}" | "$*" => expanded.extend_from_slice(self.arguments),
                _ => expanded.push(word),
            }
        }
        expanded
    }
}

fn is_wrapper(name: &str) -> bool {
    WRAPPERS.split_whitespace().any(|wrapper| wrapper == name)
}

fn is_shell_script(name: &str, text: &str) -> bool {
    if text.starts_with("#!") { shell_of(text).is_some() } else { name.ends_with(".sh") }
}

/// The shell that the first line of a script names.
fn shell_of(script: &str) -> Option<&str> {
    let interpreter = script.lines().next()?.strip_prefix("#!")?;
    interpreter.split(' ').find(|word| SHELLS.contains(&file_name(word)))
}

/// Converts `sh -c LINE` to exec form (a JSON list), if the line uses no shell features.
fn exec_form(command: &Command) -> Option<String> {
    let [_, flag, line] = &command.words[..] else { return None };
    let needs_shell = flag != "-c" || line.contains(|c| "$&|;<>`*?()[]~#=\n".contains(c));
    if needs_shell || !command.has_exec_form {
        return None;
    }
    let words = shlex::split(line)?;
    let quoted: Vec<_> = words.iter().map(|word| serde_json::json!(word).to_string()).collect();
    Some(format!("[{}]", quoted.join(", ")))
}
