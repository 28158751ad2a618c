//! One way of running the app, in terms that hold for every process manager.
//!
//! The readers build this model and the rules check it. Neither depends on the other.

mod process;
mod traffic;
mod value;

use std::time::Duration;

use crate::source::Place;

pub(crate) use self::{
    process::{Command, Content, Files, PROGRAM_FOLDERS, Process, Programs, Variables},
    traffic::{HttpRequest, Probe, ProbeKind, Request, Route, RouteKind, UNDECLARED_PORT},
    value::{Doubt, Field, Form, Gap, Origin, Value},
};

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
    /// The other commands that run in the app's container, such as a health check or a hook.
    pub(crate) side_commands: Vec<Value<Command>>,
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
    /// The signals that a reload sends to the app, each without `SIG`.
    pub(crate) reload_signals: Vec<Value<String>>,
    /// The signals that `ExecStop` sends to the app.
    pub(crate) stop_signals: Vec<Value<String>>,
    /// Whether `ExecStop` waits until the app has exited.
    pub(crate) stop_waits: bool,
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
            side_commands: Vec::new(),
        }
    }
}
