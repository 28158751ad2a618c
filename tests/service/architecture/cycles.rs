//! Modules have no dependency cycles.

use std::collections::{BTreeMap, BTreeSet};

use syn::{Item, UseName, UseRename, UseTree};

use super::source::{Crate, ItemPath, Module, crates};

/// The released API ties these together: a plugin's `Context` has the app's `Handle`.
const ALLOWED: &str = "igo-core::plugin::interface uses igo-core::plugin::context";

#[test]
fn modules_form_no_cycle() {
    let mut in_cycles = Vec::new();
    for krate in crates() {
        let mut dependencies = dependencies(&krate);
        assert!(!dependencies.is_empty(), "found no imports in {}", krate.name);
        dependencies.retain(|dependency| dependency.describe(&krate) != ALLOWED);
        keep_only_cycles(&mut dependencies);
        in_cycles.extend(dependencies.iter().map(|dependency| dependency.describe(&krate)));
    }
    assert!(in_cycles.is_empty(), "{in_cycles:#?}");
}

/// One module uses its sibling. Each counts with all that is inside it. A folder that has no code of
/// its own only groups files by their topic, so each of those counts by itself.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Dependency {
    user: ItemPath,
    used: ItemPath,
}

impl Dependency {
    /// Between the two siblings at which the paths part, if they do.
    fn between(krate: &Crate, module: &[String], imported: &[String]) -> Option<Self> {
        let shared = module.iter().zip(imported).take_while(|(left, right)| left == right).count();
        let user = first_with_code(krate, module, shared)?;
        let used = first_with_code(krate, imported, shared)?;
        Some(Self { user, used })
    }

    fn describe(&self, krate: &Crate) -> String {
        format!("{} uses {}", krate.full_name(&self.user), krate.full_name(&self.used))
    }
}

/// The outermost module on `path`, below its first `skipped` parts, that has code of its own.
fn first_with_code(krate: &Crate, path: &[String], skipped: usize) -> Option<ItemPath> {
    let is_code = |item: &Item| !matches!(item, Item::Use(_) | Item::Mod(_));
    let mut candidates = (skipped..path.len()).map(|last| path[..=last].to_vec());
    candidates.find(|candidate| {
        krate.modules.get(candidate).is_some_and(|module| module.syntax.items.iter().any(is_code))
    })
}

/// What is left after taking away, again and again, all that leads nowhere is a cycle.
fn keep_only_cycles(dependencies: &mut BTreeSet<Dependency>) {
    loop {
        let before = dependencies.clone();
        dependencies.retain(|dependency| {
            let leads_on = before.iter().any(|next| next.user == dependency.used);
            let is_led_to = before.iter().any(|previous| previous.used == dependency.user);
            leads_on && is_led_to
        });
        if dependencies.len() == before.len() {
            return;
        }
    }
}

/// What each module imports.
type Imports = BTreeMap<ItemPath, Vec<ItemPath>>;

fn dependencies(krate: &Crate) -> BTreeSet<Dependency> {
    let mut imports = Imports::new();
    for (path, module) in &krate.modules {
        imports.insert(path.clone(), imports_of(path, module));
    }

    let mut dependencies = BTreeSet::new();
    for (module, paths) in &imports {
        for path in paths {
            dependencies.extend(Dependency::between(krate, module, definition(path, &imports)));
        }
    }
    dependencies
}

/// Follows a name that a parent re-exports down to the module that defines it.
fn definition<'a>(path: &'a ItemPath, imports: &'a Imports) -> &'a ItemPath {
    let Some((name, parent)) = path.split_last() else { return path };
    for candidate in imports.get(parent).into_iter().flatten() {
        let is_deeper = candidate.len() > path.len() && candidate.starts_with(parent);
        if is_deeper && candidate.last() == Some(name) {
            return definition(candidate, imports);
        }
    }
    path
}

/// The paths that a module imports, made absolute.
fn imports_of(path: &ItemPath, module: &Module) -> Vec<ItemPath> {
    let mut imports = Vec::new();
    for item in &module.syntax.items {
        if let Item::Use(import) = item {
            imports.extend(expand(path.clone(), &import.tree));
        }
    }
    imports
}

fn expand(mut path: ItemPath, tree: &UseTree) -> Vec<ItemPath> {
    match tree {
        UseTree::Path(step) => {
            match step.ident.to_string().as_str() {
                "crate" => path.clear(),
                "super" => {
                    path.pop();
                }
                "self" => {}
                name => path.push(name.to_owned()),
            }
            expand(path, &step.tree)
        }
        UseTree::Group(group) => {
            group.items.iter().flat_map(|tree| expand(path.clone(), tree)).collect()
        }
        UseTree::Name(UseName { ident }) | UseTree::Rename(UseRename { ident, .. }) => {
            path.push(ident.to_string());
            vec![path]
        }
        UseTree::Glob(_) => vec![path],
    }
}
