//! One container of a pod: its command, its variables, its files and its grace period.

use std::{path::Path, time::Duration};

use super::{manifests::Manifests, ports::Ports, services::Services};
use crate::{
    format::{Node, shell},
    model::{
        Command, Content, Deployment, Doubt, Files, Form, Grace, Manager, ProbeKind, Rollout,
        TimeUnit, Value, Variables,
    },
    read::{command_of, health, image::Image},
    source::{file_name, within},
};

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

        let manager = Manager::Kubernetes(self.rollout());
        let mut deployment = Deployment::new(manager, container.place.clone(), process);
        deployment.grace = Some(self.grace(container));
        deployment.side_commands.push(pre_stop_command(container));

        let ports = Ports::of(&self.spec, container);
        for kind in [ProbeKind::Startup, ProbeKind::Readiness, ProbeKind::Liveness] {
            let Some(probe) = container.child(kind.name()) else { continue };
            let command = command_of(probe.get("exec.command"));
            let by_command = health::probe(kind, &command, &deployment.process.variables);
            deployment.probes.extend(ports.probe(kind, &probe, by_command));
            deployment.side_commands.push(command);
        }
        deployment.routes = ports.routes();
        let services = Services {
            manifests: self.manifests,
            workload: self.workload,
            template: &self.template,
            ports: &ports,
        };
        services.add_to(&mut deployment);
        deployment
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
        let found = self.manifests.near(self.workload, |object| {
            object.text("kind") == kind && name.is(&object.text("metadata.name"))
        });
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
}

/// Returns how long the `preStop` hook takes. It runs before the signal, and its time counts
/// against the grace period.
fn pre_stop(container: &Node) -> Value<Duration> {
    let Some(hook) = container.get("lifecycle.preStop") else { return Value::Absent };
    match pre_stop_command(container).known().and_then(time_slept) {
        Some(time) => Value::at(time, &hook.place, Form::Derived),
        None => Value::unknown(&hook.place, "this preStop hook takes an unknown time"),
    }
}

fn pre_stop_command(container: &Node) -> Value<Command> {
    command_of(container.get("lifecycle.preStop.exec.command"))
}

/// Reads a command that does nothing but sleep, such as `sleep 5` or `sh -c '/bin/sleep 5'`.
fn time_slept(command: &Command) -> Option<Duration> {
    let commands = shell::commands(&command.words);
    let [words] = &commands[..] else { return None };
    let [program, time] = &words[..] else { return None };
    if file_name(program) != "sleep" {
        return None;
    }
    Duration::try_from_secs_f64(time.trim_end_matches('s').parse().ok()?).ok()
}
