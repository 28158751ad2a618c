//! Kubernetes manifests: which objects belong together, and which containers are the app.

use std::{path::Path, rc::Rc};

use super::{Reading, dockerfile::Image, kustomize, likeliest, pod::Pod};
use crate::doctor::{
    format::{Data, Node, yaml},
    model::{Deployment, Variables},
    source::Source,
    survey::Kind,
};

/// Objects that are applied together.
#[derive(Default)]
pub(super) struct Manifests {
    pub(super) objects: Vec<Node>,
    /// Kustomize adds labels to every pod and every selector.
    pub(super) has_common_labels: bool,
    /// Otherwise they were only found in one project, and may be for different clusters.
    pub(super) is_one_set: bool,
}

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

/// The objects in a file. What a template, `envsubst` or the kubelet fills in is unknown.
pub(super) fn objects(reading: &Reading<'_>, source: &Rc<Source>) -> Vec<Node> {
    let scalar = |text: &str| match !text.contains([' ', '\n'])
        && (text.contains("${") || text.contains("$("))
        || text.starts_with("{{")
    {
        true => Data::Unknown("this is filled in later: pipe the result to `igo doctor -`".into()),
        false => yaml::verbatim(text),
    };
    let documents = reading.parsed(source, yaml::parse(source, &scalar)).unwrap_or_default();
    let unlist =
        |it: Node| if it.text("kind").ends_with("List") { it.list("items") } else { vec![it] };
    documents.into_iter().flat_map(unlist).collect()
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

    /// The objects of one kind that `workload` can see. Among loose files, only the nearest count.
    pub(super) fn near(
        &self,
        workload: &Node,
        kind: &str,
        is_wanted: impl Fn(&Node) -> bool,
    ) -> Vec<&Node> {
        let namespace = workload.text("metadata.namespace");
        let is_visible = |object: &&Node| {
            let own = object.text("metadata.namespace");
            object.text("kind") == kind
                && (own == namespace || own.is_empty() || namespace.is_empty())
        };
        let nearness = |object: &Node| {
            let [one, other] =
                [workload, object].map(|it| it.place.source.folder()).map(Path::components);
            if self.is_one_set {
                0
            } else {
                one.zip(other).take_while(|(one, other)| one == other).count()
            }
        };
        let found: Vec<_> =
            self.objects.iter().filter(is_visible).filter(|it| is_wanted(it)).collect();
        let nearest = found.iter().map(|it| nearness(it)).max();
        found.into_iter().filter(|it| Some(nearness(it)) == nearest).collect()
    }
}
