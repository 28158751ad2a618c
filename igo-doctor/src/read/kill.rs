//! The signals that a unit's `ExecReload` or `ExecStop` sends to the app.

use crate::{
    format::{lines::Assignment, shell},
    model::{Form, Value},
    source::file_name,
};

/// What a command of a unit does to the unit's main process.
#[derive(Default)]
pub(super) struct Effect {
    /// The name of each signal without `SIG`, or an unknown value for any other program.
    pub(super) signals: Vec<Value<String>>,
    /// Whether it waits until the process has exited.
    pub(super) waits: bool,
}

impl Effect {
    pub(super) fn of(lines: &[&Assignment]) -> Self {
        let mut effect = Self::default();
        for line in lines {
            for command in shell::commands(&words(&line.value)) {
                effect.add(&command, line);
            }
        }
        effect
    }

    fn add(&mut self, command: &[String], line: &Assignment) {
        let command: Vec<_> = command.iter().map(String::as_str).collect();
        let command = match &command[..] {
            [first, rest @ ..] if matches!(file_name(first), "env" | "exec") => rest,
            all => all,
        };
        let is_for_app = command.iter().any(|word| word.contains("MAINPID"));
        match command.first().map(file_name) {
            Some("kill") if is_for_app => match signal(&command[1..]).as_str() {
                "0" => self.waits = true,
                signal => self.signals.push(Value::at(signal.into(), &line.place, Form::Derived)),
            },
            Some("tail" | "waitpid" | "pidwait") if is_for_app => self.waits = true,
            Some("sleep" | "true" | "echo") => {}
            _ => {
                let reason = "the doctor follows only a `kill` of $MAINPID";
                self.signals.push(Value::unknown(&line.place, reason));
            }
        }
    }
}

/// Splits the value of an `Exec…=` line, without the prefixes that systemd allows.
pub(super) fn words(line: &str) -> Vec<String> {
    shlex::split(line.trim_start_matches(['-', '+', '!', ':', '@'])).unwrap_or_default()
}

/// Returns the signal that `kill` sends when it has these arguments.
fn signal(arguments: &[&str]) -> String {
    let written = match arguments {
        ["-s" | "-n" | "--signal", signal, ..] => signal,
        [option, ..] if option.starts_with('-') && *option != "--" => {
            option.strip_prefix("--signal=").unwrap_or(&option[1..])
        }
        _ => "TERM",
    };
    signal_name(written)
}

/// Returns `HUP` for `SIGHUP`, `hup` or `1`.
pub(super) fn signal_name(written: &str) -> String {
    let name = written.to_uppercase();
    let name = match name.trim_start_matches("SIG") {
        "1" => "HUP",
        "2" => "INT",
        "3" => "QUIT",
        "9" => "KILL",
        "10" => "USR1",
        "12" => "USR2",
        "15" => "TERM",
        name => name,
    };
    name.to_owned()
}
