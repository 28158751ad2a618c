//! Kustomize: resources, generated ConfigMaps and strategic merge patches. For other features, the
//! user has to run Kustomize itself.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    rc::Rc,
};

use super::manifests::{Manifests, objects};
use crate::{
    format::{Data, Node, lines, yaml},
    model::Form,
    read::Reading,
    source::{Place, Source},
    survey::Kind,
};

const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const NEEDS_THE_TOOL: [&str; 6] =
    ["replacements", "vars", "helmCharts", "transformers", "generators", "configurations"];
/// The lists that a patch merges rather than replaces, each with the key that identifies an item.
const MERGE_KEYS: [(&str, &str); 7] = [
    ("containers", "name"),
    ("initContainers", "name"),
    ("env", "name"),
    ("volumes", "name"),
    ("volumeMounts", "mountPath"),
    ("ports", "containerPort"),
    ("ports", "port"),
];
const MAX_BUILDS: usize = 200;

/// Builds each kustomization that no other one uses. Also returns every file that any of them uses.
pub(super) fn build_all(reading: &Reading<'_>) -> (Vec<Manifests>, BTreeSet<PathBuf>) {
    let mut built = Vec::new();
    let mut used = BTreeSet::new();
    for source in reading.files(Kind::Kustomization) {
        let manifests = Manifests { is_one_set: true, ..Manifests::default() };
        let mut build = Build { reading, used: &mut used, manifests, obstacle: None, count: 0 };
        build.apply(&source);
        built.push((source, build.manifests, build.obstacle));
    }
    let mut sets = Vec::new();
    for (source, manifests, obstacle) in built {
        if used.contains(&source.name) {
            continue;
        }
        match obstacle {
            None => sets.push(manifests),
            Some(place) => {
                let folder = source.folder().display();
                let why = format!("Run `kubectl kustomize ./{folder} | igo doctor -`.");
                reading.give_up(&place, "only Kustomize can work this out", why);
            }
        }
    }
    (sets, used)
}

struct Build<'a> {
    reading: &'a Reading<'a>,
    used: &'a mut BTreeSet<PathBuf>,
    manifests: Manifests,
    /// The position of the first construct that this reader cannot evaluate.
    obstacle: Option<Place>,
    count: usize,
}

impl Build<'_> {
    /// Adds a kustomization's resources to the manifests so far, and patches all of them.
    fn apply(&mut self, source: &Rc<Source>) {
        self.count += 1;
        let parsed = self.reading.parsed(source, yaml::parse(source, &yaml::verbatim));
        let file = parsed.and_then(|documents| documents.into_iter().next());
        let Some(file) = file.filter(|_| self.count < MAX_BUILDS) else {
            self.stop_at(&source.top());
            return;
        };
        let folder = source.folder();
        for resource in [file.list("resources"), file.list("bases")].concat() {
            match self.open(folder, &resource) {
                Some(found) if NAMES.contains(&found.file_name()) => {
                    // A base's patches apply only to its own resources, so set the others aside.
                    let mut outer = std::mem::take(&mut self.manifests.objects);
                    self.apply(&found);
                    outer.append(&mut self.manifests.objects);
                    self.manifests.objects = outer;
                }
                Some(found) => self.manifests.objects.extend(objects(self.reading, &found)),
                None => {}
            }
        }
        for generator in file.list("configMapGenerator") {
            self.generate(folder, &generator);
        }
        for component in file.list("components") {
            if let Some(found) = self.open(folder, &component) {
                self.apply(&found);
            }
        }
        for key in ["patchesStrategicMerge", "patches", "patchesJson6902"] {
            for patch in file.list(key) {
                self.patch(folder, &patch);
            }
        }
        self.manifests.has_common_labels |= file.has("commonLabels") || file.has("labels");
        for construct in NEEDS_THE_TOOL.iter().filter_map(|key| file.child(key)) {
            self.stop_at(&construct.place);
        }
    }

    fn stop_at(&mut self, place: &Place) {
        self.obstacle.get_or_insert_with(|| place.clone());
    }

    /// Opens the file that `path` names, or the kustomization in that folder.
    fn open(&mut self, folder: &Path, path: &Node) -> Option<Rc<Source>> {
        let written = path.scalar().known().cloned().unwrap_or_default();
        // A generator's file may be written as `KEY=PATH`.
        let named = folder.join(written.rsplit('=').next().unwrap_or_default());
        let mut choices = NAMES.iter().map(|name| named.join(name)).chain([named.clone()]);
        let Some(found) = choices.find_map(|name| self.reading.sources.open(&name).ok()) else {
            self.stop_at(&path.place);
            return None;
        };
        self.used.insert(found.name.clone());
        Some(found)
    }

    /// Adds the ConfigMap that `generator` describes.
    fn generate(&mut self, folder: &Path, generator: &Node) {
        let map = |entries: Vec<(&str, Node)>| {
            let entries = entries.into_iter().map(|(key, value)| (Some(key.into()), value));
            generator.with(Data::Map(entries.collect()))
        };
        let metadata = map(vec![("name", text(&generator.text("name"), &generator.place))]);
        let data = generator.with(Data::Map(self.generated_data(folder, generator).into()));
        let made = map(vec![
            ("kind", text("ConfigMap", &generator.place)),
            ("metadata", metadata),
            ("data", data),
        ]);
        let objects = &mut self.manifests.objects;
        match objects.iter_mut().find(|object| is_same_object(object, &made)) {
            Some(old) if generator.value("behavior").is("merge") => *old = merge(old, &made, ""),
            Some(old) => *old = made,
            None => objects.push(made),
        }
    }

    fn generated_data(&mut self, folder: &Path, generator: &Node) -> Vec<(Option<String>, Node)> {
        let mut data = Vec::new();
        for file in generator.list("envs").iter().filter_map(|path| self.open(folder, path)) {
            for line in lines::assignments(&file) {
                data.push((Some(line.name), text(&line.value, &line.place)));
            }
        }
        for path in generator.list("files") {
            let Some(file) = self.open(folder, &path) else { continue };
            let written = path.scalar();
            let pair = written.known().and_then(|written| written.split_once('='));
            let key = pair.map_or(file.file_name(), |(key, _)| key);
            data.push((Some(key.into()), text(&file.text, &file.top())));
        }
        for literal in generator.list("literals") {
            let written = literal.scalar();
            if let Some((name, value)) = written.known().and_then(|written| written.split_once('='))
            {
                data.push((Some(name.into()), text(value.trim_matches('"'), &literal.place)));
            }
        }
        data
    }

    fn patch(&mut self, folder: &Path, entry: &Node) {
        let written = entry.child("patch").or_else(|| entry.child("path")).unwrap_or(entry.clone());
        let patches = match &written.data {
            Data::Text(text) if text.contains('\n') || entry.has("patch") => {
                let inline = Rc::new(Source {
                    name: written.place.source.name.clone(),
                    text: "\n".repeat(written.place.line() - 1) + &**text,
                });
                let patches = objects(self.reading, &inline);
                patches.into_iter().map(|patch| patch.at_most(Form::Derived)).collect()
            }
            _ => match self.open(folder, &written) {
                Some(file) => objects(self.reading, &file),
                None => Vec::new(),
            },
        };
        let target = entry.child("target");
        for patch in patches {
            if patch.items().iter().any(operation_matters)
                || target.as_ref().is_some_and(is_selector)
            {
                self.stop_at(&written.place);
            } else if let Data::Map(_) = patch.data {
                self.merge_into_targets(&patch, target.as_ref());
            }
        }
    }

    fn merge_into_targets(&mut self, patch: &Node, target: Option<&Node>) {
        let is_meant = |object: &Node| match target {
            Some(target) => [("kind", "kind"), ("name", "metadata.name")]
                .iter()
                .all(|(asked, own)| !target.has(asked) || target.text(asked) == object.text(own)),
            None => is_same_object(object, patch),
        };
        let objects = &mut self.manifests.objects;
        if patch.value("$patch").is("delete") {
            objects.retain(|object| !is_meant(object));
        }
        for object in objects.iter_mut().filter(|object| is_meant(object)) {
            *object = merge(object, patch, "");
        }
    }
}

fn text(text: &str, place: &Place) -> Node {
    Node::new(Data::Text(text.into()), place.clone())
}

/// Whether a patch's target is a selector or a pattern, which only Kustomize evaluates.
fn is_selector(target: &Node) -> bool {
    target.has("labelSelector")
        || target.has("annotationSelector")
        || target.text("name").contains(['*', '|', '('])
}

/// Whether an operation of a JSON patch may change something that the doctor checks.
fn operation_matters(operation: &Node) -> bool {
    let path = operation.text("path");
    let unchecked = ["/metadata", "/spec/replicas", "/spec/rules", "/spec/tls"];
    !unchecked.iter().any(|start| path.starts_with(start)) && !path.contains("/resources")
}

fn is_same_object(one: &Node, other: &Node) -> bool {
    ["kind", "metadata.name"].iter().all(|path| one.text(path) == other.text(path))
}

/// Performs a strategic merge of two nodes under `key`. A merged map keeps the base's position, so
/// a fix adds a missing key to the base.
fn merge(base: &Node, patch: &Node, key: &str) -> Node {
    match (&base.data, &patch.data) {
        (Data::Map(_), Data::Map(_)) if !patch.value("$patch").is("replace") => {
            let mut entries = base.entries();
            for (name, value) in patch.entries() {
                let index = entries.iter().position(|(own, _)| *own == name);
                let old = index.map(|index| entries.remove(index)).map(|(_, old)| old);
                if !matches!(value.data, Data::Null) {
                    let merged =
                        old.map(|old| merge(&old, &value, name.as_deref().unwrap_or_default()));
                    entries.push((name, merged.unwrap_or(value)));
                }
            }
            base.with(Data::Map(entries.into()))
        }
        (Data::List(_), Data::List(new)) => {
            let has = |id| !new.is_empty() && new.iter().all(|item| item.has(id));
            let Some((_, id)) = MERGE_KEYS.iter().find(|(list, id)| *list == key && has(id)) else {
                return patch.clone();
            };
            let mut items = base.items();
            for item in patch.items() {
                match items.iter().position(|old| old.text(id) == item.text(id)) {
                    Some(index) if item.value("$patch").is("delete") => {
                        items.remove(index);
                    }
                    Some(index) => items[index] = merge(&items[index], &item, ""),
                    None => items.push(item),
                }
            }
            base.with(Data::List(items.into()))
        }
        _ => patch.clone(),
    }
}
