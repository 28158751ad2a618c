//! One container of a pod: its variables, its files, its ports and its probes.

use std::{path::Path, time::Duration};

use super::{command_of, image::Image, manifests::Manifests};
use crate::{
    format::{Data, Node},
    model::{
        Content, Deployment, Doubt, Files, Form, Grace, Manager, Probe, ProbeKind, Rollout, Route,
        TimeUnit, UNDECLARED_PORT, Value, Variables,
    },
    source::within,
};

const SIDECAR: &str = "another container of the pod may listen there";
const DEFAULT_GRACE: Duration = Duration::from_secs(30);

pub(super) struct Pod<'a> {
    pub(super) manifests: &'a Manifests,
    pub(super) workload: &'a Node,
    template: Node,
    pub(super) spec: Node,
}

impl<'a> Pod<'a> {
    /// Returns the pod that `workload` runs, if it is a kind of object that runs one.
    pub(super) fn of(manifests: &'a Manifests, workload: &'a Node) -> Option<Self> {
        let template = match workload.text("kind").as_str() {
            "" => return None,
            "Pod" => workload.clone(),
            "CronJob" => workload.get("spec.jobTemplate.spec.template")?,
            _ => workload.get("spec.template")?,
        };
        let spec = template.get("spec")?;
        Some(Self { manifests, workload, template, spec })
    }

    pub(super) fn deployment(&self, container: &Node, image: &Image) -> Deployment {
        let mut process =
            image.run(command_of(container.child("command")), command_of(container.child("args")));
        self.add_variables(container, &mut process.variables);
        process.stop_signal = container.value("lifecycle.stopSignal").or(process.stop_signal);
        if container.has("workingDir") {
            process.folder = within(None, &container.text("workingDir"));
        }
        for mount in container.list("volumeMounts") {
            self.mount(&mount, &mut process.files);
        }

        let ports = Ports::of(&self.spec, container);
        let kinds = [ProbeKind::Startup, ProbeKind::Readiness, ProbeKind::Liveness];
        let probes =
            kinds.into_iter().filter_map(|kind| ports.probe(kind, &container.child(kind.key())?));
        Deployment {
            grace: Some(self.grace(container)),
            routes: self.routes(&ports),
            probes: probes.collect(),
            ..Deployment::new(Manager::Kubernetes(self.rollout()), container.place.clone(), process)
        }
    }

    fn rollout(&self) -> Option<Box<Rollout>> {
        let workload = self.workload;
        let rollout = Rollout {
            place: workload.place.clone(),
            min_ready_seconds: workload.value("spec.minReadySeconds"),
            progress_deadline_seconds: workload.value("spec.progressDeadlineSeconds"),
        };
        (workload.text("kind") == "Deployment").then(|| Box::new(rollout))
    }

    fn grace(&self, container: &Node) -> Grace {
        let seconds = |value: Value<String>| {
            value.read("a number of seconds", |text| text.parse().ok().map(Duration::from_secs))
        };
        let field = self.spec.field("terminationGracePeriodSeconds", seconds);
        let spent =
            seconds(container.value("lifecycle.preStop.sleep.seconds")).or(pre_stop(container));
        Grace { field, default: DEFAULT_GRACE, unit: TimeUnit::Seconds, spent }
    }

    pub(super) fn add_variables(&self, container: &Node, variables: &mut Variables) {
        for source in container.list("envFrom") {
            self.add_all_from(&source, container, variables);
        }
        for variable in container.list("env") {
            if let Value::Known(name, _) = variable.value("name") {
                variables.insert(name, self.value_of(&variable));
            } else {
                let reason = "it is not known which variable this sets";
                variables.add_unread(Doubt::new(&variable.place, reason));
            }
        }
    }

    /// Adds the variables of one item of `envFrom`.
    fn add_all_from(&self, source: &Node, container: &Node, variables: &mut Variables) {
        let (kind, reference) = match source.child("secretRef") {
            Some(secret) => ("Secret", secret),
            None => ("ConfigMap", source.child("configMapRef").unwrap_or(source.clone())),
        };
        match self.data(kind, &reference) {
            Ok(entries) => {
                let prefix = source.text("prefix");
                for (name, value) in entries {
                    variables.insert(format!("{prefix}{name}"), value);
                }
            }
            Err(doubt) if kind == "Secret" => {
                // The generated manifest has such an optional Secret, only for the pools' URLs.
                let is_for_urls = reference.value("optional").is("true")
                    && container
                        .list("env")
                        .iter()
                        .any(|variable| variable.text("name") == "IGO_ENV");
                if !is_for_urls {
                    variables.secrets = Some(doubt);
                }
            }
            Err(doubt) => variables.add_unread(doubt),
        }
    }

    /// The value of one item of `env`.
    fn value_of(&self, variable: &Node) -> Value<String> {
        let Some(source) = variable.child("valueFrom") else {
            let empty = Value::at(String::new(), &variable.place, Form::Derived);
            return variable.value("value").or(empty);
        };
        for (kind, key) in [("ConfigMap", "configMapKeyRef"), ("Secret", "secretKeyRef")] {
            let Some(reference) = source.child(key) else { continue };
            let entries = match self.data(kind, &reference) {
                Ok(entries) => entries,
                Err(doubt) => return Value::Unknown(doubt),
            };
            let wanted = reference.text("key");
            if let Some((_, value)) = entries.into_iter().find(|(key, _)| *key == wanted) {
                return value;
            }
        }
        Value::unknown(&source.place, "the cluster fills this in")
    }

    /// The entries of the ConfigMap or the Secret that `reference` names. A Secret's encoded values
    /// stay unknown.
    fn data(&self, kind: &str, reference: &Node) -> Result<Vec<(String, Value<String>)>, Doubt> {
        let name = reference.value("name");
        let found = self
            .manifests
            .near(self.workload, kind, |object| name.is(&object.text("metadata.name")));
        let [object] = found[..] else {
            let reason = format!("the project does not have exactly one {kind} of this name");
            return Err(Doubt::new(&reference.place, reason));
        };
        let mut entries = Vec::new();
        for (key, value) in object.named("data") {
            if kind == "Secret" {
                entries.push((key, Value::unknown(&value.place, "this is a secret")));
            } else {
                entries.push((key, value.at_most(Form::Derived).scalar()));
            }
        }
        for (key, value) in object.named("stringData") {
            entries.push((key, value.at_most(Form::Derived).scalar()));
        }
        Ok(entries)
    }

    fn mount(&self, mount: &Node, files: &mut Files) {
        let Some(path) = within(None, &mount.text("mountPath")) else { return };
        let volumes = self.spec.list("volumes");
        let volume = volumes.iter().find(|volume| volume.text("name") == mount.text("name"));
        let map =
            volume.and_then(|volume| volume.child("configMap")).filter(|map| !map.has("items"));
        let entries = map.and_then(|map| self.data("ConfigMap", &map).ok());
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
                Some(text) => {
                    files.known.insert(file, Content::Text(text.clone()));
                }
                None => files.cover(&file, doubt.clone()),
            }
        }
    }

    fn routes(&self, ports: &Ports) -> Vec<Route> {
        let mut routes = Vec::new();
        for (name, port) in &ports.own {
            let section = match name.as_str() {
                "http" => "http",
                "admin" => "admin",
                _ => continue,
            };
            routes.push(Route {
                verb: format!("the port named {name} is"),
                targets: vec![port.clone()],
                section,
                other_listener: ports.other_listener(),
            });
        }
        for service in
            self.manifests.near(self.workload, "Service", |service| self.is_selected_by(service))
        {
            routes.push(ports.route_from(service));
        }
        // Without a sidecar to pass traffic on, the app must be reachable whatever its port is.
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

/// The ports that the app's container declares, and those of the others.
struct Ports {
    own: Vec<(String, Value<u16>)>,
    others: Vec<(String, Value<u16>)>,
    has_sidecars: bool,
}

impl Ports {
    fn of(spec: &Node, app: &Node) -> Self {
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
            has_sidecars: !sidecars.is_empty(),
        }
    }

    fn other_listener(&self) -> Option<&'static str> {
        self.has_sidecars.then_some(SIDECAR)
    }

    fn route_from(&self, service: &Node) -> Route {
        let listed = service.list("spec.ports");
        // Without a `targetPort`, `port` is the target. It is marked as derived so that `--fix`
        // leaves it alone, because changing it would change the Service's own address.
        let target = |port: &Node| {
            let own_port = port.clone().at_most(Form::Derived).value("port");
            self.resolve(port.value("targetPort").or(own_port))
        };
        let targets: Vec<_> = listed.iter().filter_map(target).collect();
        let is_for_http = |port: &Node| ["", "http", "web", "https"].contains(&&*port.text("name"));
        let other =
            (!listed.iter().any(is_for_http)).then_some("the app may listen there by itself");
        Route {
            verb: "the Service sends to".into(),
            targets,
            section: "http",
            other_listener: self.other_listener().or(other),
        }
    }

    /// Resolves a port's name or number, or returns `None` if the port is another container's.
    fn resolve(&self, port: Value<String>) -> Option<Value<u16>> {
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

    fn probe(&self, kind: ProbeKind, probe: &Node) -> Option<Probe> {
        if matches!(probe.data, Data::Null) {
            return None;
        }
        let request = probe.child("httpGet");
        let written = match ["httpGet", "tcpSocket", "grpc"].iter().find_map(|key| probe.child(key))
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
    let command = hook.list("exec.command");
    let words: Vec<_> = command.iter().filter_map(|word| word.scalar().known().cloned()).collect();
    match time_slept(&words.join(" ")) {
        Some(time) => Value::at(time, &hook.place, Form::Derived),
        None => Value::unknown(&hook.place, "this preStop hook takes an unknown time"),
    }
}

/// Reads a command that does nothing but sleep, such as `sleep 5` or `sh -c '/bin/sleep 5'`.
fn time_slept(command: &str) -> Option<Duration> {
    let script = command.split_once(" -c ").map_or(command, |(_, script)| script);
    let (before, time) = script.trim_end_matches([';', ' ', '\n']).split_once("sleep ")?;
    if before.contains(' ') {
        return None;
    }
    Duration::try_from_secs_f64(time.trim_end_matches('s').parse().ok()?).ok()
}
