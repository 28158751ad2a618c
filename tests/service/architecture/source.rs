//! The invariants of the architecture page that can be read off the source.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{Item, UseTree};

const CRATES: [&str; 8] = [
    "igo-core",
    "igo-telemetry",
    "igo-http",
    "igo-db",
    "igo-cache",
    "igo-jobs",
    "igo-test",
    "igo-cli",
];

/// A module's path within its crate, or an item's.
type Name = Vec<String>;

/// The text of each module of a crate, without its tests.
fn modules(krate: &str) -> BTreeMap<Name, String> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(krate).join("src");
    let (mut found, mut paths) = (BTreeMap::new(), vec![source.clone()]);
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|it| it == "rs") && !path.ends_with("tests.rs") {
            let relative = path.strip_prefix(&source).unwrap().with_extension("");
            let parts = relative.iter().map(|part| part.to_str().unwrap().to_owned());
            let name = parts.filter(|part| !["mod", "lib", "main"].contains(&part.as_str()));
            let text = fs::read_to_string(&path).unwrap();
            found.insert(name.collect(), text.split("\n#[cfg(test)]").next().unwrap().to_owned());
        }
    }
    found
}

/// The paths that a module imports, made absolute.
fn imports(module: &Name, text: &str) -> Vec<Name> {
    fn expand(mut path: Name, tree: &UseTree) -> Vec<Name> {
        match tree {
            UseTree::Path(step) => {
                match step.ident.to_string().as_str() {
                    "crate" => path.clear(),
                    "super" => drop(path.pop()),
                    "self" => {}
                    name => path.push(name.into()),
                }
                expand(path, &step.tree)
            }
            UseTree::Group(group) => {
                group.items.iter().flat_map(|tree| expand(path.clone(), tree)).collect()
            }
            UseTree::Name(syn::UseName { ident })
            | UseTree::Rename(syn::UseRename { ident, .. }) => {
                vec![[path, vec![ident.to_string()]].concat()]
            }
            UseTree::Glob(_) => vec![path],
        }
    }
    let items = syn::parse_file(text).unwrap().items.into_iter();
    let trees =
        items.filter_map(|item| if let Item::Use(it) = item { Some(it.tree) } else { None });
    trees.flat_map(|tree| expand(module.clone(), &tree)).collect()
}

/// Which modules use which of their siblings. A module counts with all that is inside it, and a name
/// that a parent re-exports counts for the module that defines it.
fn uses(krate: &str) -> BTreeSet<(Name, Name)> {
    let modules = modules(krate);
    let imports: BTreeMap<_, _> =
        modules.iter().map(|(name, text)| (name.clone(), imports(name, text))).collect();
    let mut uses = BTreeSet::new();
    for (user, paths) in &imports {
        for mut path in paths.iter() {
            while let Some((item, parent)) = path.split_last()
                && let Some(reexported) = imports.get(parent).into_iter().flatten().find(|other| {
                    other.len() > path.len()
                        && other.starts_with(parent)
                        && other.last() == Some(item)
                })
            {
                path = reexported;
            }
            let depth = user.iter().zip(path).take_while(|(a, b)| a == b).count();
            if let (Some(from), Some(to)) = (user.get(..=depth), path.get(..=depth))
                && modules.contains_key(to)
            {
                uses.insert((from.to_vec(), to.to_vec()));
            }
        }
    }
    uses
}

#[test]
fn modules_form_no_circle() {
    let mut circles = Vec::new();
    for krate in CRATES {
        let mut uses = uses(krate);
        let fewest = if krate == "igo-test" { 1 } else { 4 };
        assert!(uses.len() >= fewest, "found too few imports in {krate}: {uses:?}");
        // The released API ties these together: a plugin's `Context` has the app's `Handle`.
        uses.retain(|(from, to)| from != &["plugin"] || to != &["context"]);
        // What is left after taking away, again and again, all that leads nowhere is a circle.
        while let Some(dead_end) = uses.iter().find(|(from, to)| {
            !uses.iter().any(|next| next.0 == *to) || !uses.iter().any(|last| last.1 == *from)
        }) {
            uses.remove(&dead_end.clone());
        }
        let named = |(from, to): &(Name, Name)| {
            format!("{krate}: {} uses {}", from.join("::"), to.join("::"))
        };
        circles.extend(uses.iter().map(named));
    }
    assert!(circles.is_empty(), "{circles:#?}");
}

/// The modules of the libraries whose text has one of `words`.
fn modules_with(words: &[&str]) -> Vec<String> {
    let libraries = CRATES.into_iter().filter(|krate| *krate != "igo-cli");
    let all = libraries.flat_map(|krate| modules(krate).into_iter().map(move |it| (krate, it)));
    let found = all.filter(|(_, (_, text))| words.iter().any(|word| text.contains(word)));
    found.map(|(krate, (name, _))| format!("{krate}::{}", name.join("::"))).collect()
}

#[test]
fn only_process_modules_touch_the_process() {
    let words = [
        "set_global_",
        "global::set_",
        ".install_recorder",
        "install_default",
        "set_hook",
        "signal_hook",
    ];
    let mut found = modules_with(&words);
    found.retain(|module| !module.contains("::process"));
    assert_eq!(found, ["igo-core::crypto"]);
}

#[test]
fn unsafe_code_stands_only_where_the_page_says() {
    let mut found = modules_with(&["allow(unsafe_code)"]);
    found.retain(|module| !module.starts_with("igo-core::process"));
    assert_eq!(found, ["igo-http::connection::kernel"]);
}
