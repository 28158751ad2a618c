//! What is sent to the app: its traffic, and its probes.

use std::time::Duration;

use super::value::{Field, Value};
use crate::source::Place;

/// What a port's name resolves to if nothing declares it. Nothing can listen there.
pub(crate) const UNDECLARED_PORT: u16 = 0;

/// Ports at which something expects the app.
#[derive(Debug, Clone)]
pub(crate) struct Route {
    pub(crate) kind: RouteKind,
    /// The start of a finding's message, such as "the Service sends to".
    pub(crate) verb: String,
    pub(crate) targets: Vec<Value<u16>>,
    /// `http` or `admin`.
    pub(crate) section: &'static str,
    /// Why something else may be listening there.
    pub(crate) other_listener: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RouteKind {
    /// Each port gets traffic from outside the container.
    Traffic,
    /// The ports are only mentioned, as by `EXPOSE`. One of them has to be the app's.
    Mention,
}

#[derive(Debug, Clone)]
pub(crate) struct Probe {
    pub(crate) kind: ProbeKind,
    pub(crate) place: Place,
    pub(crate) request: Request,
    /// The port's name or number as written in the probe. `port` is the number that it resolves to.
    pub(crate) written: Value<String>,
    pub(crate) port: Value<u16>,
    /// The container's named ports, so that a fix can refer to a port by name.
    pub(crate) port_names: Vec<(String, u16)>,
    pub(crate) other_listener: Option<&'static str>,
    pub(crate) time_to_fail: Option<Duration>,
}

/// What a probe asks of its port.
#[derive(Debug, Clone)]
pub(crate) enum Request {
    /// It only opens a connection.
    Connect,
    Http(Box<HttpRequest>),
    /// A call to gRPC's health service. Kubernetes makes it without TLS.
    Grpc {
        service: Value<String>,
    },
}

#[derive(Debug, Clone)]
pub(crate) struct HttpRequest {
    pub(crate) path: Field<String>,
    /// `HTTP` or `HTTPS`.
    pub(crate) scheme: Field<String>,
    /// Whether it comes from inside the container, and so can reach a loopback address.
    pub(crate) is_local: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ProbeKind {
    Startup,
    Readiness,
    Liveness,
    /// Docker's health check.
    Container,
    /// The health check of a proxy or a load balancer.
    Proxy,
}

impl Route {
    /// A route to the main server, which has the container to itself.
    pub(crate) fn new(kind: RouteKind, verb: impl Into<String>, targets: Vec<Value<u16>>) -> Self {
        Self { kind, verb: verb.into(), targets, section: "http", other_listener: None }
    }
}

impl Probe {
    /// A probe of a port that is given by its number.
    pub(crate) fn new(kind: ProbeKind, place: &Place, request: Request, port: Value<u16>) -> Self {
        Self {
            kind,
            place: place.clone(),
            request,
            written: port.clone().read("a port", |port| Some(port.to_string())),
            port,
            port_names: Vec::new(),
            other_listener: None,
            time_to_fail: None,
        }
    }

    pub(crate) fn is_local(&self) -> bool {
        matches!(&self.request, Request::Http(request) if request.is_local)
    }

    /// A probe that the doctor cannot follow.
    pub(crate) fn unknown(kind: ProbeKind, place: &Place, reason: &str) -> Self {
        Self::new(kind, place, Request::Connect, Value::unknown(place, reason))
    }
}

impl ProbeKind {
    /// What a finding calls it. For the probes of Kubernetes, this is their key.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Startup => "startupProbe",
            Self::Readiness => "readinessProbe",
            Self::Liveness => "livenessProbe",
            Self::Container => "the health check",
            Self::Proxy => "the proxy's health check",
        }
    }
}
