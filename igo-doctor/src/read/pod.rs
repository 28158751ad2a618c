//! One container of a pod: its variables, its files, its ports and its probes.

use std::{path::Path, time::Duration};

use super::{
    command_of,
    dockerfile::{Image, within},
    manifests::Manifests,
};
use crate::{
    format::{Data, Node},
    model::{
        Content, Deployment, Doubt, Files, Form, Grace, Manager, Probe, ProbeKind, Route, TimeUnit,
        Value, Variables,
    },
};

const SIDECAR: &str = "another container of the pod may listen there";

pub(super) struct Pod<'a> {
    pub(super) manifests: &'a Manifests,
    pub(super) workload: &'a Node,
    pub(super) template: Node,
    pub(super) spec: Node,
}

impl Pod<'_> {
    pub(super) fn deployment(&self, container: &Node, image: &Image) -> Deployment {
        let mut process =
            image.run(command_of(container.child("command")), command_of(container.child("args")));
        self.add_variables(container, &mut process.variables);
        process.stop_signal = container.value("lifecycle.stopSignal").or(process.stop_signal);
        if container.has("workingDir") {
            process.folder = within(None, &container.text("workingDir"));
        }
        container
            .list("volumeMounts")
            .iter()
            .for_each(|mount| self.mount(mount, &mut process.files));

        let seconds = |value: Value<String>| {
            value.read("a number of seconds", |it| it.parse().ok().map(Duration::from_secs))
        };
        let field = self.spec.field("terminationGracePeriodSeconds", seconds);
        let spent =
            seconds(container.value("lifecycle.preStop.sleep.seconds")).or(pre_stop(container));
        let ports = Ports::of(&self.spec, container);
        let kinds = [ProbeKind::Startup, ProbeKind::Readiness, ProbeKind::Liveness];
        Deployment {
            grace: Some(Grace {
                field,
                default: Duration::from_secs(30),
                unit: TimeUnit::Seconds,
                spent,
            }),
            routes: self.routes(&ports),
            probes: kinds
                .into_iter()
                .filter_map(|kind| ports.probe(kind, &container.child(kind.key())?))
                .collect(),
            ..Deployment::new(Manager::Kubernetes, container.place.clone(), process)
        }
    }

    pub(super) fn add_variables(&self, container: &Node, variables: &mut Variables) {
        let names_environment = container.list("env").iter().any(|it| it.text("name") == "IGO_ENV");
        for source in container.list("envFrom") {
            let (kind, reference) = match source.child("secretRef") {
                Some(secret) => ("Secret", secret),
                None => ("ConfigMap", source.child("configMapRef").unwrap_or(source.clone())),
            };
            match self.data(kind, &reference.value("name"), &reference) {
                Ok(entries) => {
                    let prefix = source.text("prefix");
                    entries.into_iter().for_each(|(name, value)| {
                        variables.insert(format!("{prefix}{name}"), value)
                    });
                }
                // The generated manifest has such an optional Secret, only for the pools' URLs.
                Err(_)
                    if kind == "Secret"
                        && reference.value("optional").is("true")
                        && names_environment => {}
                Err(doubt) if kind == "Secret" => variables.secrets = Some(doubt),
                Err(doubt) => variables.add_unread(doubt),
            }
        }
        for variable in container.list("env") {
            let Value::Known(name, _) = variable.value("name") else {
                variables.add_unread(Doubt::new(
                    &variable.place,
                    "it is not known which variable this sets",
                ));
                continue;
            };
            let from = |kind, key| {
                let reference = variable.get(key)?;
                let entries = self.data(kind, &reference.value("name"), &reference);
                let value = |entries: Vec<(String, _)>| {
                    entries.into_iter().find(|it| it.0 == reference.text("key")).map(|it| it.1)
                };
                entries.map_or_else(|doubt| Some(Value::Unknown(doubt)), value)
            };
            let value = match variable.child("valueFrom") {
                None => variable.value("value").or(Value::at(
                    String::new(),
                    &variable.place,
                    Form::Derived,
                )),
                Some(source) => (from("ConfigMap", "valueFrom.configMapKeyRef")
                    .or_else(|| from("Secret", "valueFrom.secretKeyRef")))
                .unwrap_or_else(|| Value::unknown(&source.place, "the cluster fills this in")),
            };
            variables.insert(name, value);
        }
    }

    /// The entries of a ConfigMap or a Secret. A Secret's encoded values stay unknown.
    fn data(
        &self,
        kind: &str,
        name: &Value<String>,
        at: &Node,
    ) -> Result<Vec<(String, Value<String>)>, Doubt> {
        let found =
            self.manifests.near(self.workload, kind, |it| name.is(&it.text("metadata.name")));
        let [object] = found[..] else {
            return Err(Doubt::new(
                &at.place,
                format!("the project does not have exactly one {kind} of this name"),
            ));
        };
        let read = |(key, value): (String, Node), is_encoded| match is_encoded {
            true => (key, Value::unknown(&value.place, "this is a secret")),
            false => (key, value.at_most(Form::Derived).scalar()),
        };
        let data = object.named("data").into_iter().map(|entry| read(entry, kind == "Secret"));
        Ok(data
            .chain(object.named("stringData").into_iter().map(|entry| read(entry, false)))
            .collect())
    }

    fn mount(&self, mount: &Node, files: &mut Files) {
        let Some(path) = within(None, &mount.text("mountPath")) else { return };
        let volumes = self.spec.list("volumes");
        let volume = volumes.iter().find(|it| it.text("name") == mount.text("name"));
        let map = volume.and_then(|it| it.child("configMap")).filter(|it| !it.has("items"));
        let entries = map.and_then(|map| self.data("ConfigMap", &map.value("name"), &map).ok());
        let doubt = Doubt::new(&mount.place, "it is not known what this volume holds");
        files.cover(&path, doubt.clone());
        let Some(entries) = entries else { return };
        files.opaque.pop();
        for (key, value) in entries {
            let file = match mount.text("subPath").as_str() {
                "" => path.join(&key),
                only if Path::new(only) == Path::new(&key) => path.clone(),
                _ => continue,
            };
            match value.known() {
                Some(text) => _ = files.known.insert(file, Content::Text(text.clone())),
                None => files.cover(&file, doubt.clone()),
            }
        }
    }

    fn routes(&self, ports: &Ports) -> Vec<Route> {
        let labels = self.template.named("metadata.labels");
        let has_label = |(key, value): &(String, Node)| {
            labels
                .iter()
                .any(|(own, it)| own == key && it.scalar().known() == value.scalar().known())
        };
        let selects = |service: &Node| match service.named("spec.selector") {
            selector if selector.is_empty() => self.manifests.has_common_labels,
            selector => selector.iter().all(has_label),
        };

        let mut routes = Vec::new();
        for (name, port) in ports.own.iter().filter(|(name, _)| name == "http" || name == "admin") {
            let section = if name == "http" { "http" } else { "admin" };
            routes.push(Route {
                verb: format!("the port named {name} is"),
                targets: vec![port.clone()],
                section,
                other_listener: ports.other_listener(),
            });
        }
        for service in self.manifests.near(self.workload, "Service", selects) {
            let listed = service.list("spec.ports");
            // Without a `targetPort`, `port` is the target. It is marked as derived so that `--fix`
            // leaves it alone, because changing it would change the Service's own address.
            let target = |port: &Node| {
                ports.resolve(
                    port.value("targetPort").or(port.clone().at_most(Form::Derived).value("port")),
                )
            };
            let targets: Vec<_> = listed.iter().filter_map(target).collect();
            let is_for_http =
                |port: &Node| ["", "http", "web", "https"].contains(&&*port.text("name"));
            let other =
                (!listed.iter().any(is_for_http)).then_some("the app may listen there by itself");
            routes.push(Route {
                verb: "the Service sends to".into(),
                targets,
                section: "http",
                other_listener: ports.other_listener().or(other),
            });
        }
        if !ports.has_sidecars && !self.spec.value("hostNetwork").is("true") {
            routes.push(Route {
                verb: String::new(),
                targets: Vec::new(),
                section: "http",
                other_listener: None,
            });
        }
        routes
    }
}

/// The ports that the app's container declares, and those of the others.
struct Ports {
    own: Vec<(String, Value<u16>)>,
    others: Vec<(String, Value<u16>)>,
    has_sidecars: bool,
}

impl Ports {
    fn of(spec: &Node, app: &Node) -> Self {
        let declared = |container: &Node| {
            Vec::from_iter(
                container
                    .list("ports")
                    .iter()
                    .map(|it| (it.text("name"), it.value("containerPort").port())),
            )
        };
        let native = spec
            .list("initContainers")
            .into_iter()
            .filter(|it| it.value("restartPolicy").is("Always"));
        let mut sidecars: Vec<_> = spec.list("containers").into_iter().chain(native).collect();
        sidecars.retain(|container| container.text("name") != app.text("name"));
        Self {
            own: declared(app),
            others: sidecars.iter().flat_map(declared).collect(),
            has_sidecars: !sidecars.is_empty(),
        }
    }

    fn other_listener(&self) -> Option<&'static str> {
        self.has_sidecars.then_some(SIDECAR)
    }

    /// Resolves a port's name or number, or returns `None` if the port is another container's. An
    /// undeclared name resolves to 0, on which nothing can listen.
    fn resolve(&self, port: Value<String>) -> Option<Value<u16>> {
        let is_it = |(name, number): &&(String, Value<u16>)| {
            port.is(name) && !name.is_empty()
                || number.known().is_some_and(|it| port.is(&it.to_string()))
        };
        if self.others.iter().any(|it| is_it(&it)) && !self.own.iter().any(|it| is_it(&it)) {
            return None;
        }
        Some(match self.own.iter().find(|(name, _)| port.is(name)) {
            Some((_, number)) => number.clone(),
            None => port.read("a port", |text| Some(text.parse().unwrap_or(0))),
        })
    }

    fn probe(&self, kind: ProbeKind, probe: &Node) -> Option<Probe> {
        if matches!(probe.data, Data::Null) {
            return None;
        }
        let request = probe.child("httpGet");
        let written = match request
            .clone()
            .or_else(|| probe.child("tcpSocket"))
            .or_else(|| probe.child("grpc"))
        {
            Some(asked) => asked.value("port"),
            None => Value::unknown(&probe.place, "only probes by HTTP, gRPC and TCP are checked"),
        };
        let port = self.resolve(written.clone()).unwrap_or_default();
        let number = |key, default: u32| match probe.value(key) {
            Value::Absent => Some(default),
            value => value.known()?.parse().ok(),
        };
        let times = number("periodSeconds", 10).zip(number("failureThreshold", 3));
        let names = self.own.iter().filter_map(|(name, port)| Some((name.clone(), *port.known()?)));
        Some(Probe {
            kind,
            place: probe.place.clone(),
            scheme: request.as_ref().map(|request| request.field("scheme", |scheme| scheme)),
            is_grpc: probe.has("grpc"),
            path: request
                .filter(|_| !port.is_absent())
                .map(|request| request.field("path", |path| path)),
            written,
            port,
            port_names: names.filter(|(name, _)| !name.is_empty()).collect(),
            other_listener: self.other_listener(),
            time_to_fail: times
                .map(|(period, failures)| Duration::from_secs(period.into()) * failures),
        })
    }
}

/// Returns how long the `preStop` hook takes. It runs before the signal, and its time counts
/// against the grace period.
fn pre_stop(container: &Node) -> Value<Duration> {
    let Some(hook) = container.get("lifecycle.preStop") else { return Value::Absent };
    let words: Vec<_> =
        hook.list("exec.command").iter().filter_map(|it| it.scalar().known().cloned()).collect();
    let line = words.join(" ");
    let script = line
        .split_once(" -c ")
        .map_or(&*line, |(_, script)| script)
        .trim_end_matches([';', ' ', '\n']);
    let slept = script.split_once("sleep ").filter(|(before, _)| !before.contains(' '));
    match slept.and_then(|(_, seconds)| {
        Duration::try_from_secs_f64(seconds.trim_end_matches('s').parse().ok()?).ok()
    }) {
        Some(time) => Value::at(time, &hook.place, Form::Derived),
        None => Value::unknown(&hook.place, "this preStop hook takes an unknown time"),
    }
}
