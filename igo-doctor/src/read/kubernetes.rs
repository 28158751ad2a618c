//! Kubernetes manifests: which objects belong together, and which containers are the app.

use super::{
    Reading,
    image::Image,
    kustomize, likeliest,
    manifests::{Manifests, objects},
    pod::Pod,
};
use crate::{
    format::Node,
    model::{Deployment, Value, Variables},
    survey::Kind,
};

pub(super) fn read(reading: &Reading<'_>, image: &Image) -> Vec<Deployment> {
    let (mut sets, used) = kustomize::build_all(reading);
    let mut loose = Manifests::default();
    for source in reading.files(Kind::Kubernetes) {
        if !used.contains(&source.name) {
            loose.objects.extend(objects(reading, &source));
        }
    }
    sets.push(loose);

    let mut found = Vec::new();
    for set in &sets {
        for pod in set.objects.iter().filter_map(|workload| Pod::of(set, workload)) {
            found.extend(deployments(reading, image, &pod));
        }
    }
    found
}

/// Returns a deployment for each container of `pod` that is the app.
fn deployments(reading: &Reading<'_>, image: &Image, pod: &Pod<'_>) -> Vec<Deployment> {
    let workload = pod.workload;
    let containers = pod.spec.list("containers");
    let apps = likeliest(
        containers.iter().map(|container| (likeness(reading, pod, container), container)).collect(),
    );
    if apps.is_empty() {
        return Vec::new();
    }
    if apps.iter().any(|app| !app.has("image")) {
        let why = "Pipe the result of applying it to `igo doctor -`.";
        reading.give_up(&workload.place, "this is a patch, and no whole manifest", why);
        return Vec::new();
    }
    if workload.text("apiVersion").contains("knative") {
        let why = "Make sure that it waits for the kill time.";
        reading.give_up(&workload.place, "the doctor has no rules for Knative", why);
        return Vec::new();
    }
    let is_one_shot = workload.text("kind").ends_with("Job");
    let deployment = |container: &Node| {
        let image = image.or_unknown(reading, &container.place);
        Deployment { is_one_shot, ..pod.deployment(container, &image) }
    };
    apps.into_iter().map(deployment).collect()
}

/// How much `container` looks like the app.
fn likeness(reading: &Reading<'_>, pod: &Pod<'_>, container: &Node) -> u8 {
    let names_app =
        |value: Value<String>| value.known().is_some_and(|text| reading.names_the_app(text));
    let mut variables = Variables::default();
    pod.add_variables(container, &mut variables);
    let is_alone = pod.spec.list("containers").len() == 1;
    if names_app(container.value("image")) {
        4
    } else if names_app(container.value("name"))
        || container.list("command").iter().any(|word| names_app(word.scalar()))
    {
        3
    } else if variables.set.contains_key("IGO_ENV") {
        2
    } else if is_alone && names_app(pod.workload.value("metadata.name")) {
        1
    } else {
        0
    }
}
