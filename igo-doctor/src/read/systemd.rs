//! systemd service units, with their drop-ins and environment files.

use std::{path::Path, rc::Rc, time::Duration};

use super::{
    Reading,
    kill::{self, Effect},
};
use crate::{
    finding::Finding,
    format::lines::{self, Assignment},
    model::{
        Command, Deployment, Doubt, Field, Form, Gap, Grace, Manager, Process, TimeUnit, Unit,
        Value, Variables,
    },
    source::{Source, file_name, within},
    survey::Kind,
};

const DEFAULT_STOP: Duration = Duration::from_secs(90);

pub(super) fn read(reading: &Reading<'_>) -> Vec<Deployment> {
    let files = reading.files(Kind::Unit);
    let unit_of = |file: &Source| file_name(file.folder()).strip_suffix(".d").map(str::to_owned);
    let (drop_ins, units): (Vec<_>, Vec<_>) =
        files.iter().partition(|file| unit_of(file).is_some());
    for drop_in in &drop_ins {
        if !units.iter().any(|unit| unit_of(drop_in).as_deref() == Some(unit.file_name())) {
            let why = "Run `systemctl cat UNIT | igo doctor -` where it is installed.";
            reading.give_up(&drop_in.top(), "the unit of this drop-in is not in the project", why);
        }
    }
    let mut deployments = Vec::new();
    for &unit in &units {
        let mut own = drop_ins.clone();
        own.retain(|drop_in| unit_of(drop_in).as_deref() == Some(unit.file_name()));
        own.sort_by_key(|drop_in| drop_in.file_name());
        let all = [unit].into_iter().chain(own).flat_map(lines::assignments);
        let service = Service { lines: all.filter(is_in_service_section).collect() };
        let Some(deployment) = service.deployment(reading, unit) else {
            reading.pass_over(unit);
            continue;
        };
        deployments.push(deployment);
        let socket_name = unit.file_name().replace("@.", ".").replace(".service", ".socket");
        for socket in units.iter().filter(|other| other.file_name() == socket_name) {
            doubt_unusual_socket(reading, socket);
        }
    }
    deployments
}

/// One listening socket takes the place of `http.port`, so it needs no check. Any other use does.
fn doubt_unusual_socket(reading: &Reading<'_>, socket: &Rc<Source>) {
    let lines = lines::assignments(socket);
    let listeners = lines.iter().filter(|line| line.name.starts_with("Listen")).count();
    let accepts = lines.iter().any(|line| {
        line.name == "Accept" && matches!(line.value.as_str(), "yes" | "true" | "on" | "1")
    });
    if listeners > 1 || accepts {
        let reason = "the app needs Accept=no, and one socket for each of its servers";
        let doubt = Doubt::new(&socket.top(), reason);
        reading.report(Finding::not_checked(
            "port",
            "whether the app can use these sockets",
            &doubt,
        ));
    }
}

fn is_in_service_section(line: &Assignment) -> bool {
    line.section.as_ref().is_some_and(|header| header.text().trim() == "[Service]")
}

/// The lines of the section `[Service]`, from the unit and then from its drop-ins.
struct Service {
    lines: Vec<Assignment>,
}

impl Service {
    /// The lines of a key that can be repeated. An empty one clears those before it.
    fn all(&self, key: &str) -> Vec<&Assignment> {
        let lines = self.lines.iter().rev().filter(|line| line.name == key);
        let mut kept: Vec<_> = lines.take_while(|line| !line.value.is_empty()).collect();
        kept.reverse();
        kept
    }

    fn value(&self, keys: &[&str]) -> Value<String> {
        match self.lines.iter().rfind(|line| keys.contains(&&*line.name)) {
            Some(line) if is_template(&line.value) => {
                Value::unknown(&line.place, "this is filled in later")
            }
            Some(line) if !line.value.is_empty() => {
                Value::at(line.value.clone(), &line.place, Form::Literal)
            }
            _ => Value::Absent,
        }
    }

    fn field<T>(
        &self,
        keys: &[&'static str],
        read: impl FnOnce(Value<String>) -> Value<T>,
    ) -> Field<T> {
        // A new key goes in the unit itself, since a host may lack a drop-in. It has to follow any
        // line that empties the key.
        let unit = self.lines.first().map(|line| &line.place.source.name);
        let last = self
            .lines
            .iter()
            .rfind(|line| Some(&line.place.source.name) == unit || keys.contains(&&*line.name));
        let gap = last.map(|line| Gap {
            place: line.place.source.at(line.place.range.end..line.place.range.end),
            before: format!("\n{}=", keys[0]),
            after: String::new(),
        });
        Field { key: keys[0], value: read(self.value(keys)), gap }
    }

    fn deployment(&self, reading: &Reading<'_>, source: &Rc<Source>) -> Option<Deployment> {
        let start = *self.all("ExecStart").last()?;
        let words = kill::words(&start.value);
        let variables = self.variables(reading);
        let unit_name = source.file_name().split(['.', '@']).next().unwrap_or_default();
        let runs_app = start.value.split([' ', '\'', '"']).any(|word| reading.names_the_app(word));
        if !(runs_app || reading.names_the_app(unit_name) || variables.set.contains_key("IGO_ENV"))
        {
            return None;
        }
        if let Some("docker" | "podman" | "docker-compose") = words.first().map(file_name) {
            reading.give_up(&start.place, "this runs a container", "");
            return None;
        }

        let folder = match self.value(&["WorkingDirectory"]) {
            Value::Absent => "/".into(),
            folder => {
                let written = folder.known().map_or("~", |folder| folder.trim_start_matches('-'));
                within(Some(Path::new("/home")), written)?
            }
        };
        let process = Process {
            command: Value::at(Command::new(words), &start.place, Form::Derived),
            variables,
            folder: Some(folder),
            files: reading.host_files(),
            programs: None,
            stop_signal: self.value(&["KillSignal"]),
        };
        let unit = self.unit();
        Some(Deployment {
            is_one_shot: unit.kind.value.is("oneshot"),
            grace: Some(self.grace()),
            ..Deployment::new(Manager::Systemd(Box::new(unit)), start.place.clone(), process)
        })
    }

    fn unit(&self) -> Unit {
        let stop = Effect::of(&self.all("ExecStop"));
        Unit {
            kind: self.field(&["Type"], |kind| kind),
            reload_signals: self.reload_signals(),
            stop_signals: stop.signals,
            stop_waits: stop.waits,
            signals_children: self
                .value(&["KillMode"])
                .known()
                .is_none_or(|mode| mode == "control-group"),
        }
    }

    fn reload_signals(&self) -> Vec<Value<String>> {
        let mut signals = Effect::of(&self.all("ExecReload")).signals;
        if let Value::Known(kind, origin) = self.value(&["Type"])
            && kind == "notify-reload"
        {
            let default = Value::at("HUP".into(), &origin.place, Form::Derived);
            let signal = self.value(&["ReloadSignal"]).or(default);
            signals.push(signal.read("a signal", |signal| Some(kill::signal_name(&signal))));
        }
        signals
    }

    fn grace(&self) -> Grace {
        let read = |value: Value<String>| value.read("a time span", |text| time_span(&text));
        let field = self.field(&["TimeoutStopSec", "TimeoutSec"], read);
        Grace { field, default: DEFAULT_STOP, unit: TimeUnit::Seconds, spent: Value::Absent }
    }

    /// Returns the unit's variables. `EnvironmentFile=` overrides `Environment=`, regardless of the
    /// order of the lines.
    fn variables(&self, reading: &Reading<'_>) -> Variables {
        let mut variables = Variables::default();
        for line in self.all("Environment") {
            for pair in shlex::split(&line.value).unwrap_or_default() {
                if let Some((name, text)) = pair.split_once('=') {
                    variables.insert(name, variable_value(text, line));
                }
            }
        }
        for line in self.all("EnvironmentFile") {
            let namesakes = reading
                .survey
                .files
                .iter()
                .filter(|file| file_name(file) == file_name(&line.value));
            let doubt = Doubt::new(&line.place, "this file of variables is not in the project");
            match namesakes.map(|name| reading.sources.open(name)).collect::<Vec<_>>().as_slice() {
                [Ok(file)] => {
                    for line in lines::assignments(file) {
                        variables.insert(&line.name, variable_value(line.unquoted(), &line));
                    }
                }
                _ if line.value.starts_with('-') => variables.secrets = Some(doubt),
                _ => variables.add_unread(doubt),
            }
        }
        variables
    }
}

fn variable_value(text: &str, line: &Assignment) -> Value<String> {
    if is_template(text) {
        Value::unknown(&line.place, "this is filled in later")
    } else {
        Value::at(text.to_owned(), &line.place, Form::Derived)
    }
}

/// Whether `text` contains a systemd specifier or a template variable.
fn is_template(text: &str) -> bool {
    text.contains('%') || text.contains("{{") || text.contains("${")
}

/// Parses a systemd time span. A number without a unit is in seconds, and zero means no limit.
fn time_span(text: &str) -> Option<Duration> {
    let span = match text.parse() {
        _ if text == "infinity" => Duration::MAX,
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => humantime::parse_duration(text).ok()?,
    };
    Some(if span.is_zero() { Duration::MAX } else { span })
}
