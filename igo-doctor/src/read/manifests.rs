//! A set of Kubernetes objects, and finding one among them.

use std::{path::Path, rc::Rc};

use super::Reading;
use crate::{
    format::{Data, Node, yaml},
    source::Source,
};

/// Objects that are applied together.
#[derive(Default)]
pub(super) struct Manifests {
    pub(super) objects: Vec<Node>,
    /// Whether Kustomize adds labels to every pod and every selector.
    pub(super) has_common_labels: bool,
    /// Whether the objects are known to be applied together. If not, they were only found in the
    /// same project, and may be for different clusters.
    pub(super) is_one_set: bool,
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
    /// Returns the objects of one kind that are visible from the namespace of `workload`. Unless
    /// `is_one_set` is true, only those in the folders nearest to the workload's file count.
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
