//! What sends to a Compose service: its published ports, proxies, other services and health checks.

use std::collections::BTreeMap;

use super::service::Service;
use crate::{
    format::{Data, Node},
    model::{Deployment, Form, Origin, ProbeKind, Route, RouteKind, Value},
    read::{
        health,
        image::Image,
        proxy::{self, Labels},
    },
};

/// Adds the routes and the probes of the service `name` to its deployment.
pub(super) fn add(
    name: &str,
    services: &BTreeMap<String, Service>,
    image: &Image,
    deployment: &mut Deployment,
) {
    let service = &services[name];
    let targets = |key| service.items(key).iter().filter_map(target).collect::<Vec<_>>();
    let mut routes = Vec::new();
    if !service.value("network_mode").is("host") {
        routes.push(Route::new(RouteKind::Traffic, "this publishes", targets("ports")));
        routes.push(Route::new(RouteKind::Mention, "this exposes", targets("expose")));
    }

    let labels = labels(service, image, deployment);
    let exposed = [image.exposed.clone(), targets("ports"), targets("expose")].concat();
    let proxied = labels.targets(&exposed);
    deployment.probes = labels.probes(&proxied.first().cloned().unwrap_or_default());
    if !proxied.is_empty() {
        routes.push(Route::new(RouteKind::Traffic, "the proxy sends to", proxied));
    }

    for (other_name, other) in services.iter().filter(|(other, _)| *other != name) {
        let ports: Vec<_> =
            settings_of(other).iter().flat_map(|text| proxy::ports_at(&[name], text)).collect();
        if !ports.is_empty() {
            routes.push(Route::new(RouteKind::Traffic, format!("{other_name} sends to"), ports));
        }
    }

    let shared_network = format!("service:{name}");
    let has_sidecar =
        services.values().any(|other| other.value("network_mode").is(&shared_network));
    let other_listener = has_sidecar.then_some("another service shares its network");
    deployment.routes = routes.into_iter().map(|route| Route { other_listener, ..route }).collect();

    let check = service.health_check(image);
    deployment.probes.extend(health::probe(
        ProbeKind::Container,
        &check,
        &deployment.process.variables,
    ));
    deployment.side_commands.push(check);
}

fn labels(service: &Service, image: &Image, deployment: &Deployment) -> Labels {
    let mut labels = image.labels.set.clone();
    labels.extend(service.variables("labels").set);
    labels.extend(service.variables("deploy.labels").set);
    // nginx-proxy reads variables in place of labels.
    let variables = deployment.process.variables.set.clone();
    labels.extend(variables.into_iter().filter(|(name, _)| name.starts_with("VIRTUAL_")));
    Labels::new(labels)
}

/// The texts in which a service may be given the address of another.
fn settings_of(service: &Service) -> Vec<Value<String>> {
    let mut texts = Vec::new();
    for key in ["environment", "labels"] {
        texts.extend(service.variables(key).set.into_values());
    }
    for command in ["entrypoint", "command"].iter().filter_map(|key| service.all(key).pop()) {
        texts.push(command.scalar());
        texts.extend(command.items().iter().map(Node::scalar));
    }
    texts
}

/// The container's side of `[HOST:]PUBLISHED:TARGET[/tcp]`, or of its long form.
/// Returns `None` for a UDP port.
fn target(port: &Node) -> Option<Value<u16>> {
    if let Data::Map(_) = port.data {
        if port.value("protocol").is("udp") {
            return None;
        }
        return Some(port.value("target").port());
    }
    let last_part = |text: String, Origin { place, form }: Origin| {
        let text = text.trim_end_matches("/tcp");
        let start = text.rfind(':').map_or(0, |colon| colon + 1);
        let place = if form == Form::Derived { place } else { place.part(start..text.len()) };
        Value::at(text[start..].to_owned(), &place, form)
    };
    let written = port.scalar();
    if written.known().is_some_and(|text| text.ends_with("/udp")) {
        return None;
    }
    Some(written.and_then(last_part).port())
}
