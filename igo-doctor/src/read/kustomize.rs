//! Kustomize: resources, generated ConfigMaps and strategic merge patches. For other features, the
//! user has to run Kustomize itself.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    rc::Rc,
};

use super::{
    Reading,
    manifests::{Manifests, objects},
};
use crate::{
    format::{Data, Node, lines, yaml},
    model::Form,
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
    let (mut built, mut used) = (Vec::new(), BTreeSet::new());
    for source in reading.files(Kind::Kustomization) {
        let manifests = Manifests { is_one_set: true, ..Manifests::default() };
        let mut build = Build { reading, used: &mut used, manifests, obstacle: None, count: 0 };
        build.apply(&source);
        built.push((source, build.manifests, build.obstacle));
    }
    built.retain(|(source, ..)| !used.contains(&source.name));
    let whole = |(source, manifests, obstacle): (Rc<Source>, _, Option<Place>)| {
        let Some(place) = obstacle else { return Some(manifests) };
        let why =
            format!("Run `kubectl kustomize ./{} | igo doctor -`.", source.folder().display());
        reading.give_up(&place, "only Kustomize can work this out", why);
        None
    };
    (built.into_iter().filter_map(whole).collect(), used)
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
        let Some(file) =
            parsed.and_then(|it| it.into_iter().next()).filter(|_| self.count < MAX_BUILDS)
        else {
            return self.stop_at(&source.top());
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
        file.list("configMapGenerator")
            .iter()
            .for_each(|generator| self.generate(folder, generator));
        for component in file.list("components") {
            self.open(folder, &component).iter().for_each(|found| self.apply(found));
        }
        for key in ["patchesStrategicMerge", "patches", "patchesJson6902"] {
            file.list(key).iter().for_each(|patch| self.patch(folder, patch));
        }
        self.manifests.has_common_labels |= file.has("commonLabels") || file.has("labels");
        NEEDS_THE_TOOL
            .iter()
            .filter_map(|key| file.child(key))
            .for_each(|it| self.stop_at(&it.place));
    }

    fn stop_at(&mut self, place: &Place) {
        self.obstacle.get_or_insert_with(|| place.clone());
    }

    /// Opens the file that `path` names, or the kustomization in that folder.
    fn open(&mut self, folder: &Path, path: &Node) -> Option<Rc<Source>> {
        let named =
            folder.join(path.scalar().known().map_or("", |it| it.rsplit('=').next().unwrap_or(it)));
        let choices = NAMES.iter().map(|name| named.join(name)).chain([named.clone()]);
        let found = choices.filter_map(|name| self.reading.sources.open(&name).ok()).next();
        match &found {
            Some(found) => _ = self.used.insert(found.name.clone()),
            None => self.stop_at(&path.place),
        }
        found
    }

    fn generate(&mut self, folder: &Path, generator: &Node) {
        let text = |text: &str, place: &Place| Node::new(Data::Text(text.into()), place.clone());
        let mut data = Vec::new();
        for file in generator.list("envs").iter().filter_map(|path| self.open(folder, path)) {
            data.extend(
                lines::assignments(&file)
                    .iter()
                    .map(|it| (Some(it.name.clone()), text(&it.value, &it.place))),
            );
        }
        for path in generator.list("files") {
            let key = path.scalar().known().and_then(|it| Some(it.split_once('=')?.0.to_owned()));
            let file = self.open(folder, &path);
            data.extend(
                file.map(|it| {
                    (Some(key.unwrap_or(it.file_name().into())), text(&it.text, &it.top()))
                }),
            );
        }
        for literal in generator.list("literals") {
            let written = literal.scalar();
            let pair = written.known().and_then(|it| it.split_once('='));
            data.extend(pair.map(|(name, value)| {
                (Some(name.into()), text(value.trim_matches('"'), &literal.place))
            }));
        }

        let map = |entries: Vec<(&str, Node)>| {
            generator.with(Data::Map(
                entries.into_iter().map(|(key, it)| (Some(key.into()), it)).collect(),
            ))
        };
        let metadata = map(vec![("name", text(&generator.text("name"), &generator.place))]);
        let data = generator.with(Data::Map(data.into()));
        let made = map(vec![
            ("kind", text("ConfigMap", &generator.place)),
            ("metadata", metadata),
            ("data", data),
        ]);
        let objects = &mut self.manifests.objects;
        match objects.iter_mut().find(|it| is_same_object(it, &made)) {
            Some(old) if generator.value("behavior").is("merge") => *old = merge(old, &made, ""),
            Some(old) => *old = made,
            None => objects.push(made),
        }
    }

    fn patch(&mut self, folder: &Path, entry: &Node) {
        let written = entry.child("patch").or_else(|| entry.child("path")).unwrap_or(entry.clone());
        let patches = match &written.data {
            Data::Text(text) if text.contains('\n') || entry.has("patch") => {
                let inline = Rc::new(Source {
                    name: written.place.source.name.clone(),
                    text: "\n".repeat(written.place.line() - 1) + &**text,
                });
                objects(self.reading, &inline)
                    .into_iter()
                    .map(|it| it.at_most(Form::Derived))
                    .collect()
            }
            _ => self
                .open(folder, &written)
                .map(|file| objects(self.reading, &file))
                .unwrap_or_default(),
        };
        let target = entry.child("target");
        let is_plain = |target: &Node| {
            !target.has("labelSelector")
                && !target.has("annotationSelector")
                && !target.text("name").contains(['*', '|', '('])
        };
        for patch in patches {
            let matters = |operation: &Node| {
                let path = operation.text("path");
                !["/metadata", "/spec/replicas", "/spec/rules", "/spec/tls"]
                    .iter()
                    .any(|it| path.starts_with(it))
                    && !path.contains("/resources")
            };
            if patch.items().iter().any(matters) || target.as_ref().is_some_and(|it| !is_plain(it))
            {
                self.stop_at(&written.place);
            } else if let Data::Map(_) = patch.data {
                let is_meant = |object: &Node| match &target {
                    Some(target) => {
                        [("kind", "kind"), ("name", "metadata.name")].iter().all(|(asked, own)| {
                            !target.has(asked) || target.text(asked) == object.text(own)
                        })
                    }
                    None => is_same_object(object, &patch),
                };
                let objects = &mut self.manifests.objects;
                objects.retain(|object| !(is_meant(object) && patch.value("$patch").is("delete")));
                objects
                    .iter_mut()
                    .filter(|it| is_meant(it))
                    .for_each(|it| *it = merge(it, &patch, ""));
            }
        }
    }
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
                let old = entries
                    .iter()
                    .position(|(own, _)| *own == name)
                    .map(|index| entries.remove(index).1);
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
                    Some(index) if item.value("$patch").is("delete") => _ = items.remove(index),
                    Some(index) => items[index] = merge(&items[index], &item, ""),
                    None => items.push(item),
                }
            }
            base.with(Data::List(items.into()))
        }
        _ => patch.clone(),
    }
}
