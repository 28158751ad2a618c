//! The Services that send to a pod, and the objects that send to those, such as an Ingress.

use super::{manifests::Manifests, ports::Ports};
use crate::{
    format::Node,
    model::{Deployment, Form, Probe, ProbeKind, RouteKind, UNDECLARED_PORT, Value},
    read::proxy::Labels,
};

/// The keys under which an Ingress, a Gateway's route or a proxy's own object refers to a Service.
const BACKEND_KEYS: [&str; 6] =
    ["backend", "backendRefs", "service", "services", "destination", "to"];

pub(super) struct Services<'a> {
    pub(super) manifests: &'a Manifests,
    pub(super) workload: &'a Node,
    /// The pod's template, which has its labels.
    pub(super) template: &'a Node,
    pub(super) ports: &'a Ports,
}

impl Services<'_> {
    /// Adds the routes that lead to the pod, and the health checks of their load balancers.
    pub(super) fn add_to(&self, deployment: &mut Deployment) {
        let is_service = |object: &Node| object.text("kind") == "Service";
        let near =
            |is_wanted: &dyn Fn(&Node) -> bool| self.manifests.near(self.workload, is_wanted);
        let services = near(&|object| is_service(object) && self.is_selected_by(object));
        let mut reaches_app = false;
        for service in &services {
            let ports = tcp_ports(service);
            let targets: Vec<_> = ports.iter().filter_map(|port| self.target(port)).collect();
            reaches_app |= !targets.is_empty();
            let first = targets.first().cloned().unwrap_or_default();
            deployment.probes.extend(balancer_probes(service, &first));
            self.add_route("the Service sends to", targets, deployment);
            for router in near(&|object| !backends(object, service).is_empty()) {
                self.add_router(router, service, deployment);
            }
        }

        if let Some(service) = services.iter().find(|service| !tcp_ports(service).is_empty())
            && !reaches_app
        {
            deployment.routes.push(self.ports.route_from_sidecar(service));
        }
        if services.is_empty() {
            let name = self.workload.text("metadata.name");
            for namesake in
                near(&|object| is_service(object) && object.value("metadata.name").is(&name))
            {
                let reason = "its selector does not match the labels of the pod";
                let target = Value::unknown(&namesake.place, reason);
                self.add_route("the Service sends to", vec![target], deployment);
            }
        }
    }

    fn add_route(&self, verb: &str, targets: Vec<Value<u16>>, deployment: &mut Deployment) {
        deployment.routes.push(self.ports.route(RouteKind::Traffic, verb, targets));
    }

    fn add_router(&self, router: &Node, service: &Node, deployment: &mut Deployment) {
        let backends = backends(router, service);
        let targets: Vec<_> =
            backends.iter().filter_map(|backend| self.backend_target(backend, service)).collect();
        let first = targets.first().cloned().unwrap_or_default();
        deployment.probes.extend(balancer_probes(router, &first));
        self.add_route(&format!("the {} sends to", router.text("kind")), targets, deployment);
    }

    /// The pod's port behind one port of a Service, or `None` if it is a sidecar's.
    fn target(&self, port: &Node) -> Option<Value<u16>> {
        // Without a `targetPort`, `port` is the target. It is marked as derived so that `--fix`
        // leaves it alone, because changing it would change the Service's own address.
        let own_port = port.clone().at_most(Form::Derived).value("port");
        self.ports.resolve(port.value("targetPort").or(own_port))
    }

    /// The pod's port behind a reference to `service`, or `None` if it is a sidecar's.
    fn backend_target(&self, backend: &Node, service: &Node) -> Option<Value<u16>> {
        let keys = ["port.number", "port.name", "port", "servicePort"];
        let asked = keys.iter().fold(Value::Absent, |found, key| found.or(backend.value(key)));
        let (asked, place) = match asked {
            Value::Known(asked, origin) => (asked, origin.place),
            Value::Unknown(doubt) => return Some(Value::Unknown(doubt)),
            Value::Absent => return Some(Value::unknown(&backend.place, "this names no port")),
        };
        let ports = tcp_ports(service);
        let is_asked =
            |port: &&Node| port.value("port").is(&asked) || port.value("name").is(&asked);
        if let Some(port) = ports.iter().find(is_asked) {
            return Some(self.target(port)?.derived_at(&place));
        }
        Some(match ports.iter().find_map(|port| port.value("port").doubt().cloned()) {
            Some(doubt) => Value::Unknown(doubt),
            None => Value::at(UNDECLARED_PORT, &place, Form::Derived),
        })
    }

    fn is_selected_by(&self, service: &Node) -> bool {
        let selector = service.named("spec.selector");
        if selector.is_empty() {
            return self.manifests.has_common_labels;
        }
        let labels = self.template.named("metadata.labels");
        selector.iter().all(|(key, wanted)| {
            labels
                .iter()
                .any(|(own, value)| own == key && value.scalar().known() == wanted.scalar().known())
        })
    }
}

fn tcp_ports(service: &Node) -> Vec<Node> {
    let mut ports = service.list("spec.ports");
    ports.retain(|port| !port.value("protocol").is("UDP"));
    ports
}

/// The references to `service` in the `spec` of `object`.
fn backends(object: &Node, service: &Node) -> Vec<Node> {
    let name = service.text("metadata.name");
    let refers_to_it = |node: &Node| {
        // A host may be a full name, such as `shop.default.svc.cluster.local`.
        let names_it = |key: &&str| node.text(key).split('.').next() == Some(&name);
        !name.is_empty() && ["name", "serviceName", "host"].iter().any(names_it)
    };
    let nodes = object.child("spec").iter().flat_map(Node::descendants).collect::<Vec<_>>();
    nodes
        .into_iter()
        .filter(|(key, node)| BACKEND_KEYS.contains(&key.as_str()) && refers_to_it(node))
        .map(|(_, node)| node)
        .collect()
}

/// The health checks that the annotations of `object` give to a load balancer.
fn balancer_probes(object: &Node, traffic_port: &Value<u16>) -> Vec<Probe> {
    let annotations = object.named("metadata.annotations");
    let labels = Labels::new(annotations.iter().map(|(key, value)| (key.clone(), value.scalar())));
    let mut probes = labels.probes(traffic_port);
    for (_, value) in annotations.iter().filter(|(key, _)| key.ends_with("/backend-config")) {
        let reason = "the doctor does not read a BackendConfig";
        probes.push(Probe::unknown(ProbeKind::Proxy, &value.place, reason));
    }
    probes
}
