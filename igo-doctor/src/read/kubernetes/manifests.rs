//! A set of Kubernetes objects, and finding one among them.

use std::{path::Path, rc::Rc};

use crate::{
    format::{Data, Node, yaml},
    read::Reading,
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
    let documents = reading.parsed(source, yaml::parse(source, &scalar)).unwrap_or_default();
    let mut objects = Vec::new();
    for document in documents {
        if document.text("kind").ends_with("List") {
            objects.extend(document.list("items"));
        } else {
            objects.push(document);
        }
    }
    objects
}

fn scalar(text: &str) -> Data {
    let is_one_word = !text.contains([' ', '\n']);
    let has_variable = text.contains("${") || text.contains("$(");
    if (is_one_word && has_variable) || text.starts_with("{{") {
        Data::Unknown("this is filled in later: pipe the result to `igo doctor -`".into())
    } else {
        yaml::verbatim(text)
    }
}

impl Manifests {
    /// Returns the wanted objects that are visible from the namespace of `workload`. Unless
    /// `is_one_set` is true, only those in the folders nearest to the workload's file count.
    pub(super) fn near(&self, workload: &Node, is_wanted: impl Fn(&Node) -> bool) -> Vec<&Node> {
        let namespace = workload.text("metadata.namespace");
        let is_visible = |object: &Node| {
            let own = object.text("metadata.namespace");
            own == namespace || own.is_empty() || namespace.is_empty()
        };
        let mut found: Vec<_> =
            self.objects.iter().filter(|object| is_visible(object) && is_wanted(object)).collect();
        if !self.is_one_set {
            let home = workload.place.source.folder();
            let nearness = |object: &Node| shared_depth(home, object.place.source.folder());
            let nearest = found.iter().map(|object| nearness(object)).max();
            found.retain(|object| Some(nearness(object)) == nearest);
        }
        found
    }
}

/// How many folders two paths have in common at their start.
fn shared_depth(one: &Path, other: &Path) -> usize {
    one.components().zip(other.components()).take_while(|(one, other)| one == other).count()
}
