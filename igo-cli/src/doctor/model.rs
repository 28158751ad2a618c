//! One way of running the app, in terms that hold for every process manager.
//!
//! The readers make these, and the rules judge them. Neither knows of the other.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use super::source::Place;

/// What a file says about one thing. An unknown value is never taken for the default.
#[derive(Debug, Clone, Default)]
pub(super) enum Value<T> {
    Known(T, Origin),
    #[default]
    Absent,
    Unknown(Doubt),
}

/// Where a known value stands.
#[derive(Debug, Clone)]
pub(super) struct Origin {
    pub(super) place: Place,
    pub(super) form: Form,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// Written out at that place, for this use alone.
    Literal,
    /// Written out at that place, and used elsewhere too, as under an anchor.
    Shared,
    /// Put together from variables or other files, so that no one place holds it.
    Derived,
}

/// Why something cannot be known.
#[derive(Debug, Clone)]
pub(super) struct Doubt {
    pub(super) place: Place,
    pub(super) reason: String,
}

/// Where a missing key can be added: the new value goes between `before` and `after`.
#[derive(Debug, Clone)]
pub(super) struct Gap {
    pub(super) place: Place,
    pub(super) before: String,
    pub(super) after: String,
}

/// A key of the manager's, which `--fix` can set whether or not it is there.
#[derive(Debug, Clone)]
pub(super) struct Field<T> {
    pub(super) key: &'static str,
    pub(super) value: Value<T>,
    pub(super) gap: Option<Gap>,
}

#[derive(Debug, Clone)]
pub(super) struct Deployment {
    pub(super) manager: Manager,
    pub(super) place: Place,
    /// It runs to an end, as a Job does, and so has no shutdown to judge.
    pub(super) is_one_shot: bool,
    pub(super) process: Process,
    pub(super) grace: Option<Grace>,
    pub(super) routes: Vec<Route>,
    pub(super) probes: Vec<Probe>,
}

/// The manager, with what only it has.
#[derive(Debug, Clone)]
pub(super) enum Manager {
    /// A Dockerfile by itself. `is_used` says that another file runs the image, and may add to it.
    Image {
        is_used: bool,
    },
    Compose,
    Kubernetes,
    Systemd(Box<Unit>),
    Pm2(Box<Pm2App>),
}

#[derive(Debug, Clone)]
pub(super) struct Unit {
    pub(super) kind: Field<String>,
    /// An `ExecReload` that sends SIGHUP.
    pub(super) hang_up: Option<Place>,
    pub(super) has_stop_command: bool,
    pub(super) signals_children: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Pm2App {
    pub(super) wait_ready: Field<bool>,
    pub(super) exec_mode: Value<String>,
    pub(super) instances: Value<String>,
    pub(super) has_own_ports: bool,
    pub(super) shutdown_with_message: Field<bool>,
    pub(super) signals_children: bool,
}

/// What is started, and with what.
#[derive(Debug, Clone, Default)]
pub(super) struct Process {
    pub(super) command: Value<Command>,
    pub(super) variables: Variables,
    /// `None` where it cannot be known.
    pub(super) folder: Option<PathBuf>,
    pub(super) files: Files,
    pub(super) stop_signal: Value<String>,
}

#[derive(Debug, Clone)]
pub(super) struct Command {
    pub(super) words: Vec<String>,
    /// Whether its place takes the words as a JSON list, as a Dockerfile's `CMD` does.
    pub(super) has_exec_form: bool,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Variables {
    pub(super) set: BTreeMap<String, Value<String>>,
    /// A source that could not be read, and that may set any variable which is not set after it.
    pub(super) unread: Option<Doubt>,
    /// A source that is meant for secrets. It is taken to change no setting that is judged, but a
    /// missing `IGO_ENV` or an unexpected port may come from there.
    pub(super) secrets: Option<Doubt>,
}

/// The files that the process will find.
#[derive(Debug, Clone, Default)]
pub(super) struct Files {
    pub(super) known: BTreeMap<PathBuf, Content>,
    /// Folders that may hold more.
    pub(super) opaque: Vec<(PathBuf, Doubt)>,
    /// Somebody copies the project's files there by hand, so a file is taken to be its namesake.
    pub(super) is_host: bool,
}

#[derive(Debug, Clone)]
pub(super) enum Content {
    /// A copy of this file of the project's.
    Project(PathBuf),
    Text(String),
    /// The app's binary, under another name.
    App,
}

/// How long the manager waits between the stop signal and SIGKILL.
#[derive(Debug, Clone)]
pub(super) struct Grace {
    pub(super) field: Field<Duration>,
    pub(super) default: Duration,
    pub(super) unit: TimeUnit,
    /// How much of it is spent before the signal, as by a `preStop` hook.
    pub(super) spent: Value<Duration>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum TimeUnit {
    Seconds,
    SecondsWithSuffix,
    Milliseconds,
}

/// Ports to which traffic is sent, of which one has to be the app's.
#[derive(Debug, Clone)]
pub(super) struct Route {
    /// Reads like "the Service sends to".
    pub(super) verb: String,
    pub(super) targets: Vec<Value<u16>>,
    /// `http` or `admin`.
    pub(super) section: &'static str,
    /// Why something else may be listening there.
    pub(super) rival: Option<&'static str>,
}

#[derive(Debug, Clone)]
pub(super) struct Probe {
    pub(super) kind: ProbeKind,
    pub(super) place: Place,
    /// `None` for a probe that is no HTTP request.
    pub(super) path: Option<Field<String>>,
    /// `HTTP` or `HTTPS`, for a probe that is an HTTP request.
    pub(super) scheme: Option<Field<String>>,
    /// Kubernetes's gRPC probes speak no TLS.
    pub(super) is_grpc: bool,
    /// The port's name or number as the probe has it, and the number that this stands for.
    pub(super) written: Value<String>,
    pub(super) port: Value<u16>,
    /// The container's named ports, for spelling a fix.
    pub(super) port_names: Vec<(String, u16)>,
    pub(super) rival: Option<&'static str>,
    pub(super) time_to_fail: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ProbeKind {
    Startup,
    Readiness,
    Liveness,
}

impl ProbeKind {
    pub(super) fn key(self) -> &'static str {
        match self {
            Self::Startup => "startupProbe",
            Self::Readiness => "readinessProbe",
            Self::Liveness => "livenessProbe",
        }
    }
}

impl Manager {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Image { .. } => "Docker",
            Self::Compose => "Compose",
            Self::Kubernetes => "Kubernetes",
            Self::Systemd(_) => "systemd",
            Self::Pm2(_) => "pm2",
        }
    }
}

impl Deployment {
    pub(super) fn new(manager: Manager, place: Place, process: Process) -> Self {
        let (routes, probes) = Default::default();
        Self { manager, place, is_one_shot: false, process, grace: None, routes, probes }
    }
}

impl Doubt {
    pub(super) fn new(place: &Place, reason: impl Into<String>) -> Self {
        Self { place: place.clone(), reason: reason.into() }
    }
}

impl<T> Value<T> {
    pub(super) fn at(value: T, place: &Place, form: Form) -> Self {
        Self::Known(value, Origin { place: place.clone(), form })
    }

    pub(super) fn unknown(place: &Place, reason: impl Into<String>) -> Self {
        Self::Unknown(Doubt::new(place, reason))
    }

    pub(super) fn known(&self) -> Option<&T> {
        match self {
            Self::Known(value, _) => Some(value),
            _ => None,
        }
    }

    pub(super) fn place(&self) -> Option<&Place> {
        match self {
            Self::Known(_, Origin { place, .. }) | Self::Unknown(Doubt { place, .. }) => {
                Some(place)
            }
            Self::Absent => None,
        }
    }

    pub(super) fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub(super) fn or(self, other: Self) -> Self {
        if self.is_absent() { other } else { self }
    }

    pub(super) fn and_then<U>(self, next: impl FnOnce(T, Origin) -> Value<U>) -> Value<U> {
        match self {
            Self::Known(value, origin) => next(value, origin),
            Self::Absent => Value::Absent,
            Self::Unknown(doubt) => Value::Unknown(doubt),
        }
    }

    /// Converts a known value, which becomes unknown if it is not `expected`.
    pub(super) fn read<U>(self, expected: &str, convert: impl FnOnce(T) -> Option<U>) -> Value<U> {
        self.and_then(|value, origin| match convert(value) {
            Some(value) => Value::Known(value, origin),
            None => Value::unknown(&origin.place, format!("this is not {expected}")),
        })
    }
}

impl Value<String> {
    pub(super) fn port(self) -> Value<u16> {
        self.read("a port's number", |text| text.parse().ok())
    }

    pub(super) fn is(&self, text: &str) -> bool {
        self.known().is_some_and(|known| known == text)
    }
}

impl Variables {
    pub(super) fn insert(&mut self, name: impl Into<String>, value: Value<String>) {
        if !value.is_absent() {
            self.set.insert(name.into(), value);
        }
    }

    /// Adds a source that could not be read, and that overrules what is set so far.
    pub(super) fn add_unread(&mut self, doubt: Doubt) {
        self.set.clear();
        self.unread = Some(doubt);
    }

    pub(super) fn get(&self, name: &str) -> Value<String> {
        let unread = || self.unread.clone().map_or(Value::Absent, Value::Unknown);
        self.set.get(name).cloned().unwrap_or_else(unread)
    }
}

impl Files {
    /// Makes whatever is at or below `path` unknown, as a mount does.
    pub(super) fn cover(&mut self, path: &Path, doubt: Doubt) {
        self.known.retain(|known, _| !known.starts_with(path));
        self.opaque.push((path.to_owned(), doubt));
    }

    /// `Ok(None)` means that there is no such file.
    pub(super) fn get(&self, path: &Path) -> Result<Option<&Content>, Doubt> {
        let covering = || self.opaque.iter().rfind(|(folder, _)| path.starts_with(folder));
        match self.known.get(path) {
            None => covering().map_or(Ok(None), |(_, doubt)| Err(doubt.clone())),
            found => Ok(found),
        }
    }
}
