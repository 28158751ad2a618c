//! Kubernetes manifests: which objects belong together, and which containers are the app.

mod kustomize;
mod manifests;
mod pod;
mod ports;
mod services;

use self::{
    manifests::{Manifests, objects},
    pod::Pod,
};
use super::{Reading, image::Image, likeliest};
use crate::{
    format::Node,
    model::{Deployment, Variables},
    survey::Kind,
};

/// The API groups of tools that name an image in order to build it or to watch it.
const BUILD_TOOLS: [&str; 3] = ["skaffold", "tekton.dev", "image.toolkit.fluxcd.io"];

pub(super) fn read(reading: &Reading<'_>, image: &Image) -> Vec<Deployment> {
    let (mut sets, used) = kustomize::build_all(reading);
    let mut loose = Manifests::default();
    for source in reading.files(Kind::Kubernetes) {
        if used.contains(&source.name) {
            continue;
        }
        let objects = objects(reading, &source);
        if objects.iter().any(|object| object.has("kind")) {
            loose.objects.extend(objects);
        } else {
            reading.pass_over(&source);
        }
    }
    sets.push(loose);

    let mut found = Vec::new();
    for set in &sets {
        for object in &set.objects {
            let Some(pod) = Pod::of(set, object) else {
                if !BUILD_TOOLS.iter().any(|tool| object.text("apiVersion").starts_with(tool)) {
                    // A Service or a ConfigMap has the app's name too, so that says nothing.
                    reading.doubt_namesake("", object);
                }
                continue;
            };
            let apps = apps(reading, &pod);
            if apps.is_empty() {
                reading.doubt_namesake(&object.text("metadata.name"), object);
            } else {
                found.extend(deployments(reading, image, &pod, &apps));
            }
        }
    }
    found
}

/// A container that runs the app or one of its scripts.
struct AppContainer {
    node: Node,
    /// Whether it is an init container that runs to completion.
    is_init: bool,
}

fn apps(reading: &Reading<'_>, pod: &Pod<'_>) -> Vec<AppContainer> {
    let containers = pod.spec.list("containers").into_iter();
    let main = likeliest(containers.map(|node| (likeness(reading, pod, &node), node)).collect());
    let mut apps: Vec<_> =
        main.into_iter().map(|node| AppContainer { node, is_init: false }).collect();
    for node in pod.spec.list("initContainers") {
        if names_app(reading, &node, "image") {
            let is_init = !node.value("restartPolicy").is("Always");
            apps.push(AppContainer { node, is_init });
        }
    }
    apps
}

fn deployments(
    reading: &Reading<'_>,
    image: &Image,
    pod: &Pod<'_>,
    apps: &[AppContainer],
) -> Vec<Deployment> {
    let workload = pod.workload;
    if apps.iter().any(|app| !app.node.has("image")) {
        let why = "Pipe the result of applying it to `igo doctor -`.";
        reading.give_up(&workload.place, "this is a patch, and no whole manifest", why);
        return Vec::new();
    }
    if workload.text("apiVersion").contains("knative") {
        reading.give_up(&workload.place, "the doctor has no rules for Knative", "");
        return Vec::new();
    }
    let is_job = workload.text("kind").ends_with("Job");
    let deployment = |AppContainer { node, is_init }: &AppContainer| {
        let image = image.or_unknown(reading, &node.place);
        Deployment { is_one_shot: is_job || *is_init, ..pod.deployment(node, &image) }
    };
    apps.iter().map(deployment).collect()
}

/// Whether the value at `path`, or an item of the list there, names the app.
fn names_app(reading: &Reading<'_>, node: &Node, path: &str) -> bool {
    node.list(path).iter().any(|value| reading.names_the_app(value.word()))
}

/// How much `container` looks like the app.
fn likeness(reading: &Reading<'_>, pod: &Pod<'_>, container: &Node) -> u8 {
    let mut variables = Variables::default();
    pod.add_variables(container, &mut variables);
    let is_alone = pod.spec.list("containers").len() == 1;
    if names_app(reading, container, "image") {
        4
    } else if names_app(reading, container, "name") || names_app(reading, container, "command") {
        3
    } else if variables.set.contains_key("IGO_ENV") {
        2
    } else if is_alone && names_app(reading, pod.workload, "metadata.name") {
        1
    } else {
        0
    }
}
