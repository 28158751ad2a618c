//! One way of running the app, in terms that hold for every process manager.
//!
//! The readers build this model and the rules check it. Neither depends on the other.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use crate::source::Place;

/// What a port's name resolves to if no container declares it. Nothing can listen there.
pub(crate) const UNDECLARED_PORT: u16 = 0;

/// A value that was read from a file. An unknown value is never treated as the default.
#[derive(Debug, Clone, Default)]
pub(crate) enum Value<T> {
    Known(T, Origin),
    #[default]
    Absent,
    Unknown(Doubt),
}

/// Where a known value is written, and in what form.
#[derive(Debug, Clone)]
pub(crate) struct Origin {
    pub(crate) place: Place,
    pub(crate) form: Form,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// The value is written at that place, and nothing else uses it.
    Literal,
    /// The value is written at that place and also used elsewhere, as with a YAML anchor.
    Shared,
    /// The value is computed from variables or other files, so no single place holds it.
    Derived,
}

/// Why something cannot be known.
#[derive(Debug, Clone)]
pub(crate) struct Doubt {
    pub(crate) place: Place,
    pub(crate) reason: String,
}

/// Where a missing key can be added: the new value goes between `before` and `after`.
#[derive(Debug, Clone)]
pub(crate) struct Gap {
    pub(crate) place: Place,
    pub(crate) before: String,
    pub(crate) after: String,
}

/// A key in the process manager's file, which `--fix` can change or add.
#[derive(Debug, Clone)]
pub(crate) struct Field<T> {
    pub(crate) key: &'static str,
    pub(crate) value: Value<T>,
    pub(crate) gap: Option<Gap>,
}

#[derive(Debug, Clone)]
pub(crate) struct Deployment {
    pub(crate) manager: Manager,
    pub(crate) place: Place,
    /// Whether it runs to completion, as a Job does, and so has no shutdown to check.
    pub(crate) is_one_shot: bool,
    pub(crate) process: Process,
    pub(crate) grace: Option<Grace>,
    pub(crate) routes: Vec<Route>,
    pub(crate) probes: Vec<Probe>,
}

/// The process manager, with the data that is specific to it.
#[derive(Debug, Clone)]
pub(crate) enum Manager {
    /// A Dockerfile by itself. `is_used` says that another file runs the image, and may add to it.
    Image {
        is_used: bool,
    },
    Compose,
    /// It has a rollout if it is a Deployment.
    Kubernetes(Option<Box<Rollout>>),
    Systemd(Box<Unit>),
    Pm2(Box<Pm2App>),
}

/// How a Kubernetes Deployment replaces its pods.
#[derive(Debug, Clone)]
pub(crate) struct Rollout {
    pub(crate) place: Place,
    pub(crate) min_ready_seconds: Value<String>,
    pub(crate) progress_deadline_seconds: Value<String>,
}

#[derive(Debug, Clone)]
pub(crate) struct Unit {
    pub(crate) kind: Field<String>,
    /// An `ExecReload` that sends SIGHUP.
    pub(crate) sighup_reload: Option<Place>,
    pub(crate) has_stop_command: bool,
    pub(crate) signals_children: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Pm2App {
    pub(crate) wait_ready: Field<bool>,
    pub(crate) exec_mode: Value<String>,
    pub(crate) instances: Value<String>,
    pub(crate) has_own_ports: bool,
    pub(crate) shutdown_with_message: Field<bool>,
    pub(crate) signals_children: bool,
}

/// The command that a deployment starts, and the environment in which it runs.
#[derive(Debug, Clone, Default)]
pub(crate) struct Process {
    pub(crate) command: Value<Command>,
    pub(crate) variables: Variables,
    /// The working directory, or `None` if it is unknown.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) files: Files,
    pub(crate) stop_signal: Value<String>,
}

#[derive(Debug, Clone)]
pub(crate) struct Command {
    pub(crate) words: Vec<String>,
    /// Whether the command can be rewritten as a JSON list, as a Dockerfile's `CMD` can.
    pub(crate) has_exec_form: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Variables {
    pub(crate) set: BTreeMap<String, Value<String>>,
    /// A source that could not be read, and that may set any variable which is not set after it.
    pub(crate) unread: Option<Doubt>,
    /// An unread source that is meant for secrets. The doctor assumes that it changes no checked
    /// setting, except that it may explain a missing `IGO_ENV` or an unexpected port.
    pub(crate) secrets: Option<Doubt>,
}

/// The files that the process will find.
#[derive(Debug, Clone, Default)]
pub(crate) struct Files {
    pub(crate) known: BTreeMap<PathBuf, Content>,
    /// Folders that may contain files which are not in `known`, each with the reason.
    pub(crate) opaque: Vec<(PathBuf, Doubt)>,
    /// Whether the process runs on a host to which the project's files are copied manually. A file
    /// there is assumed to be a copy of the project's file with the same name.
    pub(crate) is_host: bool,
}

#[derive(Debug, Clone)]
pub(crate) enum Content {
    /// A copy of this file of the project's.
    Project(PathBuf),
    Text(String),
    /// The app's binary, under another name.
    App,
}

/// How long the manager waits between the stop signal and SIGKILL.
#[derive(Debug, Clone)]
pub(crate) struct Grace {
    pub(crate) field: Field<Duration>,
    pub(crate) default: Duration,
    pub(crate) unit: TimeUnit,
    /// How much of the grace period is used before the signal, for example by a `preStop` hook.
    pub(crate) spent: Value<Duration>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum TimeUnit {
    Seconds,
    SecondsWithSuffix,
    Milliseconds,
}

/// Ports to which traffic is sent, of which one has to be the app's.
#[derive(Debug, Clone)]
pub(crate) struct Route {
    /// The start of a finding's message, such as "the Service sends to".
    pub(crate) verb: String,
    pub(crate) targets: Vec<Value<u16>>,
    /// `http` or `admin`.
    pub(crate) section: &'static str,
    /// Why something else may be listening there.
    pub(crate) other_listener: Option<&'static str>,
}

#[derive(Debug, Clone)]
pub(crate) struct Probe {
    pub(crate) kind: ProbeKind,
    pub(crate) place: Place,
    /// The request's path, or `None` if the probe is not an HTTP request.
    pub(crate) path: Option<Field<String>>,
    /// `HTTP` or `HTTPS`, for a probe that is an HTTP request.
    pub(crate) scheme: Option<Field<String>>,
    /// Whether it is a gRPC probe. Kubernetes's gRPC probes do not support TLS.
    pub(crate) is_grpc: bool,
    /// The port's name or number as written in the probe. `port` is the number that it resolves to.
    pub(crate) written: Value<String>,
    pub(crate) port: Value<u16>,
    /// The container's named ports, so that a fix can refer to a port by name.
    pub(crate) port_names: Vec<(String, u16)>,
    pub(crate) other_listener: Option<&'static str>,
    pub(crate) time_to_fail: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ProbeKind {
    Startup,
    Readiness,
    Liveness,
}

impl ProbeKind {
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Startup => "startupProbe",
            Self::Readiness => "readinessProbe",
            Self::Liveness => "livenessProbe",
        }
    }
}

impl Manager {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Image { .. } => "Docker",
            Self::Compose => "Compose",
            Self::Kubernetes(_) => "Kubernetes",
            Self::Systemd(_) => "systemd",
            Self::Pm2(_) => "pm2",
        }
    }
}

impl Deployment {
    pub(crate) fn new(manager: Manager, place: Place, process: Process) -> Self {
        Self {
            manager,
            place,
            is_one_shot: false,
            process,
            grace: None,
            routes: Vec::new(),
            probes: Vec::new(),
        }
    }
}

impl Doubt {
    pub(crate) fn new(place: &Place, reason: impl Into<String>) -> Self {
        Self { place: place.clone(), reason: reason.into() }
    }
}

impl<T> Value<T> {
    pub(crate) fn at(value: T, place: &Place, form: Form) -> Self {
        Self::Known(value, Origin { place: place.clone(), form })
    }

    pub(crate) fn unknown(place: &Place, reason: impl Into<String>) -> Self {
        Self::Unknown(Doubt::new(place, reason))
    }

    pub(crate) fn known(&self) -> Option<&T> {
        match self {
            Self::Known(value, _) => Some(value),
            _ => None,
        }
    }

    pub(crate) fn doubt(&self) -> Option<&Doubt> {
        match self {
            Self::Unknown(doubt) => Some(doubt),
            _ => None,
        }
    }

    pub(crate) fn place(&self) -> Option<&Place> {
        match self {
            Self::Known(_, Origin { place, .. }) | Self::Unknown(Doubt { place, .. }) => {
                Some(place)
            }
            Self::Absent => None,
        }
    }

    pub(crate) fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub(crate) fn or(self, other: Self) -> Self {
        if self.is_absent() { other } else { self }
    }

    pub(crate) fn and_then<U>(self, next: impl FnOnce(T, Origin) -> Value<U>) -> Value<U> {
        match self {
            Self::Known(value, origin) => next(value, origin),
            Self::Absent => Value::Absent,
            Self::Unknown(doubt) => Value::Unknown(doubt),
        }
    }

    /// Converts a known value. If `convert` fails, the value becomes unknown, with a reason that
    /// says it is not `expected`.
    pub(crate) fn read<U>(self, expected: &str, convert: impl FnOnce(T) -> Option<U>) -> Value<U> {
        self.and_then(|value, origin| match convert(value) {
            Some(value) => Value::Known(value, origin),
            None => Value::unknown(&origin.place, format!("this is not {expected}")),
        })
    }
}

impl Value<String> {
    pub(crate) fn port(self) -> Value<u16> {
        self.read("a port's number", |text| text.parse().ok())
    }

    pub(crate) fn is(&self, text: &str) -> bool {
        self.known().is_some_and(|known| known == text)
    }
}

impl Variables {
    pub(crate) fn insert(&mut self, name: impl Into<String>, value: Value<String>) {
        if !value.is_absent() {
            self.set.insert(name.into(), value);
        }
    }

    /// Adds a source that could not be read. It may override any variable that was set before it,
    /// so those become unknown.
    pub(crate) fn add_unread(&mut self, doubt: Doubt) {
        self.set.clear();
        self.unread = Some(doubt);
    }

    pub(crate) fn get(&self, name: &str) -> Value<String> {
        let unread = || self.unread.clone().map_or(Value::Absent, Value::Unknown);
        self.set.get(name).cloned().unwrap_or_else(unread)
    }
}

impl Files {
    /// Makes whatever is at or below `path` unknown, as a mount does.
    pub(crate) fn cover(&mut self, path: &Path, doubt: Doubt) {
        self.known.retain(|known, _| !known.starts_with(path));
        self.opaque.push((path.to_owned(), doubt));
    }

    /// `Ok(None)` means that there is no such file.
    pub(crate) fn get(&self, path: &Path) -> Result<Option<&Content>, Doubt> {
        if let Some(content) = self.known.get(path) {
            return Ok(Some(content));
        }
        match self.opaque.iter().rfind(|(folder, _)| path.starts_with(folder)) {
            Some((_, doubt)) => Err(doubt.clone()),
            None => Ok(None),
        }
    }
}
