//! Kubernetes manifests: which objects belong together, and which containers are the app.

use super::{
    Reading,
    dockerfile::Image,
    kustomize, likeliest,
    manifests::{Manifests, objects},
    pod::Pod,
};
use crate::{
    format::Node,
    model::{Deployment, Variables},
    survey::Kind,
};

pub(super) fn read(reading: &Reading<'_>, image: &Image) -> Vec<Deployment> {
    let (mut sets, used) = kustomize::build_all(reading);
    let loose = reading.files(Kind::Kubernetes).into_iter().filter(|it| !used.contains(&it.name));
    let objects = loose.flat_map(|source| objects(reading, &source)).collect();
    sets.push(Manifests { objects, ..Manifests::default() });
    let of_set = |set: &Manifests| {
        Vec::from_iter(set.objects.iter().flat_map(|it| set.deployments(reading, image, it)))
    };
    sets.iter().flat_map(of_set).collect()
}

impl Manifests {
    fn deployments(
        &self,
        reading: &Reading<'_>,
        image: &Image,
        workload: &Node,
    ) -> Vec<Deployment> {
        let kind = workload.text("kind");
        let template = match kind.as_str() {
            "" => None,
            "Pod" => Some(workload.clone()),
            "CronJob" => workload.get("spec.jobTemplate.spec.template"),
            _ => workload.get("spec.template"),
        };
        let Some((spec, template)) = template.and_then(|it| Some((it.get("spec")?, it))) else {
            return Vec::new();
        };
        let pod = Pod { manifests: self, workload, template, spec };

        let containers = pod.spec.list("containers");
        let score = |container: &Node| {
            let (image, mut variables) = (container.value("image"), Variables::default());
            pod.add_variables(container, &mut variables);
            let names_it = |text: String| reading.names_the_app(&text);
            match image.known() {
                Some(image) if reading.names_the_app(image) => 4,
                _ if names_it(container.text("name")) => 3,
                _ if container
                    .list("command")
                    .iter()
                    .any(|it| it.scalar().known().is_some_and(|it| reading.names_the_app(it))) =>
                {
                    3
                }
                _ if variables.set.contains_key("IGO_ENV") => 2,
                _ => (containers.len() == 1 && names_it(workload.text("metadata.name"))).into(),
            }
        };
        let apps = likeliest(containers.iter().map(|it| (score(it), it)).collect());
        let is_patch = apps.iter().any(|app| !app.has("image"));
        if apps.is_empty() {
            return Vec::new();
        } else if is_patch {
            reading.give_up(
                &workload.place,
                "this is a patch, and no whole manifest",
                "Pipe the result of applying it to `igo doctor -`.",
            );
            return Vec::new();
        } else if workload.text("apiVersion").contains("knative") {
            reading.give_up(
                &workload.place,
                "the doctor has no rules for Knative",
                "Make sure that it waits for the kill time.",
            );
            return Vec::new();
        }
        let deployment = |container: &Node| {
            let mut deployment =
                pod.deployment(container, &image.or_unknown(reading, &container.place));
            deployment.is_one_shot = kind.ends_with("Job");
            deployment
        };
        apps.into_iter().map(deployment).collect()
    }
}
