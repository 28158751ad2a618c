//! Kubernetes manifests: which containers run the app, their grace period and their ports.

use std::time::Duration;

use anyhow::Result;

use super::{
    exam::{Exam, Variables, replace},
    probes::Probes,
    yaml::{self, Node},
};
use crate::{
    features::Feature,
    settings::{Settings, seconds_up},
};

const GRACE: &str = "terminationGracePeriodSeconds";
const DEFAULT_GRACE: u32 = 30;

pub(super) fn check(exam: &mut Exam<'_>) -> Result<()> {
    let documents = match yaml::parse(exam.text) {
        Err(_) if exam.text.contains("{{") => {
            exam.unreadable(0, "a template");
            Vec::new()
        }
        documents => documents?,
    };
    let documents: Vec<_> = documents.iter().map(|yaml| Node::new(yaml, exam.text)).collect();
    for document in &documents {
        let Some(pod) = document.get("spec.template.spec") else { continue };
        for container in pod.list("containers") {
            let variables = variables(container);
            let named = |key| container.text(key).is_some_and(|name| exam.names_the_app(&name));
            if !(named("name") || named("image") || variables.contains_key("IGO_ENV")) {
                continue;
            }
            let settings = exam.container_settings(container.at(), variables)?;
            if document.text("kind").is_some_and(|kind| kind == "Job") {
                check_job(exam, container);
                continue;
            }
            let pre_stop = pre_stop(container);
            check_grace(exam, pod, settings.kill_time() + pre_stop);
            check_ports(exam, container, &settings);
            check_services(exam, &documents, *document, &settings);
            Probes { container, settings: &settings, pre_stop }.check(exam);
        }
    }
    Ok(())
}

fn variables(container: Node<'_>) -> Variables {
    let pair = |variable: Node<'_>| Some((variable.text("name")?, variable.text("value")?));
    container.list("env").filter_map(pair).collect()
}

/// A `preStop` sleep comes before the signal, and out of the same grace period.
fn pre_stop(container: Node<'_>) -> Duration {
    let command = container.list("lifecycle.preStop.exec.command").filter_map(Node::scalar);
    let command = command.collect::<Vec<_>>().join(" ");
    let slept =
        || command.split_once("sleep ")?.1.split(|c: char| !c.is_numeric()).next()?.parse().ok();
    let seconds = container.number("lifecycle.preStop.sleep.seconds").or_else(slept);
    Duration::from_secs(seconds.unwrap_or(0).into())
}

fn check_job(exam: &mut Exam<'_>, container: Node<'_>) {
    let migrates =
        container.list("command").any(|word| word.scalar().as_deref() == Some("migrate"));
    if migrates && !exam.project.has(Feature::Db) {
        let why = "The image has no such program. Delete the Job, or run `igo enable db`.";
        exam.problem(container.at(), "this runs migrate, and db is off".into(), why, None);
    }
}

fn check_grace(exam: &mut Exam<'_>, pod: Node<'_>, needed: Duration) {
    let Some(seconds) = pod.get(GRACE).map_or(Some(DEFAULT_GRACE), |_| pod.number(GRACE)) else {
        return exam.unreadable(pod.place_of(GRACE), GRACE);
    };
    let times = (Duration::from_secs(seconds.into()), needed);
    exam.kill_time(pod.place_of(GRACE), GRACE, times, pod.set(GRACE, seconds_up(needed)));
}

fn check_ports(exam: &mut Exam<'_>, container: Node<'_>, settings: &Settings) {
    if exam.serves_http() {
        exam.reachable(container.at(), settings, "http");
    }
    for port in container.list("ports") {
        let name = port.text("name").filter(|name| name == "admin" || name == "http");
        let (Some(name), Some(number)) = (name, port.text("containerPort")) else { continue };
        let listening = settings.get(&format!("{name}.port"));
        if !listening.is_empty() && listening != number {
            let what = format!("the port named {name} is {number}, and {name}.port is {listening}");
            let why = "Probes and the Service that use this name would be refused.";
            let fix = port.set("containerPort", listening);
            exam.problem(port.place_of("containerPort"), what, why, fix);
        }
    }
}

/// A Service that selects these pods, and gives its target as a number.
fn check_services(exam: &mut Exam<'_>, all: &[Node<'_>], workload: Node<'_>, settings: &Settings) {
    let pairs = |node: Option<Node<'_>>| -> Vec<_> {
        node.into_iter().flat_map(Node::entries).map(|(k, v)| (k.scalar(), v.scalar())).collect()
    };
    let labels = pairs(workload.get("spec.template.metadata.labels"));
    let selects = |service: &&Node<'_>| {
        let selector = pairs(service.get("spec.selector"));
        !selector.is_empty() && selector.iter().all(|label| labels.contains(label))
    };
    let http = settings.get("http.port");
    for port in all.iter().filter(selects).flat_map(|service| service.list("spec.ports")) {
        if exam.serves_http()
            && port.text("name").is_none_or(|name| name == "http")
            && let (Some(node), Some(target)) = (port.get("targetPort"), port.number("targetPort"))
            && ![http, settings.get("admin.port")].contains(&target.to_string().as_str())
        {
            let what = format!("the Service sends to port {target}, and http.port is {http}");
            let why = "Every request would be refused.";
            exam.problem(node.at(), what, why, replace(node.range(), http));
        }
    }
}
