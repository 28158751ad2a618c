//! The ports that a pod declares, and the probes of the app's container.

use std::time::Duration;

use crate::{
    format::{Data, Node},
    model::{HttpRequest, Probe, ProbeKind, Request, Route, RouteKind, UNDECLARED_PORT, Value},
    read::proxy,
};

const SIDECAR: &str = "another container of the pod may listen there";

/// The ports that the app's container declares, and those of the others.
pub(super) struct Ports {
    own: Vec<(String, Value<u16>)>,
    others: Vec<(String, Value<u16>)>,
    sidecars: Vec<Node>,
    is_on_host_network: bool,
}

impl Ports {
    pub(super) fn of(spec: &Node, app: &Node) -> Self {
        let declared = |container: &Node| -> Vec<_> {
            let ports = container.list("ports");
            ports
                .iter()
                .map(|port| (port.text("name"), port.value("containerPort").port()))
                .collect()
        };
        let mut native = spec.list("initContainers");
        native.retain(|container| container.value("restartPolicy").is("Always"));
        let mut sidecars: Vec<_> = spec.list("containers").into_iter().chain(native).collect();
        sidecars.retain(|container| container.text("name") != app.text("name"));
        Self {
            own: declared(app),
            others: sidecars.iter().flat_map(declared).collect(),
            sidecars,
            is_on_host_network: spec.value("hostNetwork").is("true"),
        }
    }

    /// A route into this pod, where a sidecar may listen too.
    pub(super) fn route(&self, kind: RouteKind, verb: &str, targets: Vec<Value<u16>>) -> Route {
        Route { other_listener: self.other_listener(), ..Route::new(kind, verb, targets) }
    }

    fn other_listener(&self) -> Option<&'static str> {
        (!self.sidecars.is_empty()).then_some(SIDECAR)
    }

    /// The routes that the container has by itself.
    pub(super) fn routes(&self) -> Vec<Route> {
        let mut routes = Vec::new();
        for section in ["http", "admin"] {
            for (name, port) in self.own.iter().filter(|(name, _)| name == section) {
                let verb = format!("the port named {name} is");
                routes.push(Route {
                    section,
                    ..self.route(RouteKind::Mention, &verb, vec![port.clone()])
                });
            }
        }
        // Without a sidecar to pass traffic on, the app must be reachable whatever its port is.
        if self.sidecars.is_empty() && !self.is_on_host_network {
            routes.push(Route::new(RouteKind::Traffic, "", Vec::new()));
        }
        routes
    }

    /// The route by which a sidecar passes traffic on to the app. `service` sends it there.
    pub(super) fn route_from_sidecar(&self, service: &Node) -> Route {
        let texts = self.sidecars.iter().flat_map(Node::descendants).map(|(_, node)| node.scalar());
        let mut targets: Vec<_> =
            texts.flat_map(|text| proxy::ports_at(&["localhost", "127.0.0.1"], &text)).collect();
        if targets.is_empty() {
            let reason = "the Service sends only to a sidecar, whose settings are elsewhere";
            targets.push(Value::unknown(&service.place, reason));
        }
        self.route(RouteKind::Mention, "the sidecar sends to", targets)
    }

    /// Resolves a port's name or number, or returns `None` if the port is another container's.
    pub(super) fn resolve(&self, port: Value<String>) -> Option<Value<u16>> {
        let is_meant = |(name, number): &(String, Value<u16>)| {
            let by_name = !name.is_empty() && port.is(name);
            by_name || number.known().is_some_and(|number| port.is(&number.to_string()))
        };
        if self.others.iter().any(is_meant) && !self.own.iter().any(is_meant) {
            return None;
        }
        Some(match self.own.iter().find(|(name, _)| port.is(name)) {
            Some((_, number)) => number.clone(),
            None => port.read("a port", |text| Some(text.parse().unwrap_or(UNDECLARED_PORT))),
        })
    }

    /// Reads one of the container's probes. `by_command` is what it asks, if it runs a command.
    pub(super) fn probe(
        &self,
        kind: ProbeKind,
        node: &Node,
        by_command: Option<Probe>,
    ) -> Option<Probe> {
        if matches!(node.data, Data::Null) {
            return None;
        }
        let number = |key, default: u32| match node.value(key) {
            Value::Absent => Some(default),
            value => value.known()?.parse().ok(),
        };
        let times = number("periodSeconds", 10).zip(number("failureThreshold", 3));
        let names = self.own.iter().filter_map(|(name, port)| Some((name.clone(), *port.known()?)));
        Some(Probe {
            port_names: names.filter(|(name, _)| !name.is_empty()).collect(),
            other_listener: self.other_listener(),
            time_to_fail: times
                .map(|(period, failures)| Duration::from_secs(period.into()) * failures),
            ..by_command.unwrap_or_else(|| self.probe_by_network(kind, node))
        })
    }

    fn probe_by_network(&self, kind: ProbeKind, node: &Node) -> Probe {
        let (asked, request) = if let Some(http) = node.child("httpGet") {
            let path = http.field("path", |path| path);
            let scheme = http.field("scheme", |scheme| scheme);
            (http, Request::Http(Box::new(HttpRequest { path, scheme, is_local: false })))
        } else if let Some(grpc) = node.child("grpc") {
            let service = grpc.value("service");
            (grpc, Request::Grpc { service })
        } else if let Some(tcp) = node.child("tcpSocket") {
            (tcp, Request::Connect)
        } else {
            return Probe::unknown(kind, &node.place, "this probe does not say what it asks");
        };
        if asked.value("host").known().is_some() {
            return Probe::unknown(kind, &node.place, "it asks another host than the pod");
        }
        let written = asked.value("port").or(Value::unknown(&asked.place, "it has no port"));
        match self.resolve(written.clone()) {
            Some(port) => Probe { written, ..Probe::new(kind, &node.place, request, port) },
            None => Probe::unknown(kind, &node.place, "another container of the pod answers it"),
        }
    }
}
