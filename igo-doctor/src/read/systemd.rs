//! systemd service units, with their drop-ins and environment files.

use std::{path::Path, rc::Rc, time::Duration};

use super::{Reading, dockerfile::within};
use crate::{
    format::lines::{self, Assignment},
    model::{
        Command, Deployment, Doubt, Field, Form, Gap, Grace, Manager, Process, TimeUnit, Unit,
        Value, Variables,
    },
    source::{Source, file_name},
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
    let deployment = |unit: &&Rc<Source>| {
        let mut own: Vec<_> =
            drop_ins.iter().filter(|it| unit_of(it).as_deref() == Some(unit.file_name())).collect();
        own.sort_by_key(|drop_in| drop_in.file_name());
        let all = [unit].into_iter().chain(own).flat_map(|source| lines::assignments(source));
        let is_service = |line: &Assignment| {
            line.section.as_ref().is_some_and(|it| it.text().trim() == "[Service]")
        };
        Service(all.filter(is_service).collect()).deployment(reading, unit)
    };
    units.iter().filter_map(deployment).collect()
}

/// The lines of the section `[Service]`, from the unit and then from its drop-ins.
struct Service(Vec<Assignment>);

impl Service {
    /// The lines of a key that can be repeated. An empty one clears those before it.
    fn all(&self, key: &str) -> Vec<&Assignment> {
        let lines = self.0.iter().rev().filter(|line| line.name == key);
        let mut kept: Vec<_> = lines.take_while(|line| !line.value.is_empty()).collect();
        kept.reverse();
        kept
    }

    fn value(&self, keys: &[&str]) -> Value<String> {
        match self.0.iter().rfind(|line| keys.contains(&&*line.name)) {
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
        // Insert a new line after the last one, so that it overrides any earlier line.
        let gap = self.0.last().map(|line| Gap {
            place: line.place.source.at(line.place.range.end..line.place.range.end),
            before: format!("\n{}=", keys[0]),
            after: String::new(),
        });
        Field { key: keys[0], value: read(self.value(keys)), gap }
    }

    fn deployment(&self, reading: &Reading<'_>, source: &Rc<Source>) -> Option<Deployment> {
        let start = *self.all("ExecStart").last()?;
        let words = shlex::split(start.value.trim_start_matches(['-', '+', '!', ':', '@']))
            .unwrap_or_default();
        let variables = self.variables(reading);
        let unit_name = source.file_name().split(['.', '@']).next().unwrap_or_default();
        let names_it = start.value.split([' ', '\'', '"']).any(|word| reading.names_the_app(word));
        if !(names_it || reading.names_the_app(unit_name) || variables.set.contains_key("IGO_ENV"))
        {
            return None;
        }
        if words.first().is_some_and(|program| {
            matches!(file_name(program), "docker" | "podman" | "docker-compose")
        }) {
            reading.give_up(
                &start.place,
                "this runs a container",
                "Give it a stop time-out of at least the kill time.",
            );
            return None;
        }

        let folder = match self.value(&["WorkingDirectory"]) {
            Value::Absent => "/".into(),
            folder => within(
                Some(Path::new("/home")),
                folder.known().map_or("~", |it| it.trim_start_matches('-')),
            )?,
        };
        let process = Process {
            command: Value::at(
                Command { words, has_exec_form: false },
                &start.place,
                Form::Derived,
            ),
            variables,
            folder: Some(folder),
            files: reading.host_files(),
            stop_signal: self.value(&["KillSignal"]),
        };
        let kind = self.field(&["Type"], |kind| kind);
        let is_one_shot = kind.value.is("oneshot");
        let unit = Unit {
            sighup_reload: self
                .all("ExecReload")
                .iter()
                .find(|it| it.value.contains("HUP"))
                .map(|it| it.place.clone())
                .or_else(|| kind.value.place().filter(|_| kind.value.is("notify-reload")).cloned()),
            kind,
            has_stop_command: !self.all("ExecStop").is_empty(),
            signals_children: self
                .value(&["KillMode"])
                .known()
                .is_none_or(|mode| mode == "control-group"),
        };
        let field = self.field(&["TimeoutStopSec", "TimeoutSec"], |it| {
            it.read("a time span", |it| time_span(&it))
        });
        let grace = Some(Grace {
            field,
            default: DEFAULT_STOP,
            unit: TimeUnit::Seconds,
            spent: Value::Absent,
        });
        let manager = Manager::Systemd(Box::new(unit));
        Some(Deployment {
            is_one_shot,
            grace,
            ..Deployment::new(manager, start.place.clone(), process)
        })
    }

    /// Returns the unit's variables. `EnvironmentFile=` overrides `Environment=`, regardless of the
    /// order of the lines.
    fn variables(&self, reading: &Reading<'_>) -> Variables {
        let value = |text: &str, line: &Assignment| match is_template(text) {
            true => Value::unknown(&line.place, "this is filled in later"),
            false => Value::at(text.to_owned(), &line.place, Form::Derived),
        };
        let mut variables = Variables::default();
        for line in self.all("Environment") {
            for pair in shlex::split(&line.value).unwrap_or_default() {
                pair.split_once('=')
                    .into_iter()
                    .for_each(|(name, text)| variables.insert(name, value(text, line)));
            }
        }
        for line in self.all("EnvironmentFile") {
            let namesakes =
                reading.survey.files.iter().filter(|it| file_name(it) == file_name(&line.value));
            let doubt = Doubt::new(&line.place, "this file of variables is not in the project");
            match namesakes.map(|name| reading.sources.open(name)).collect::<Vec<_>>().as_slice() {
                [Ok(file)] => lines::assignments(file)
                    .iter()
                    .for_each(|it| variables.insert(&it.name, value(it.unquoted(), it))),
                _ if line.value.starts_with('-') => variables.secrets = Some(doubt),
                _ => variables.add_unread(doubt),
            }
        }
        variables
    }
}

/// Whether `text` contains a systemd specifier or a template variable.
fn is_template(text: &str) -> bool {
    text.contains('%') || text.contains("{{") || text.contains("${")
}

/// Parses a systemd time span. A number without a unit is in seconds, and zero means no limit.
fn time_span(text: &str) -> Option<Duration> {
    match (text, text.parse()) {
        ("infinity", _) => Some(Duration::MAX),
        (_, Ok(seconds)) => Duration::try_from_secs_f64(seconds).ok(),
        _ => humantime::parse_duration(text).ok(),
    }
    .map(|span| if span.is_zero() { Duration::MAX } else { span })
}
