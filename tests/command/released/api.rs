//! The public API and the Cargo features, compared with those of the first release.
//!
//! Each promise that a crate makes to its users is written as one line of text. A release is
//! compatible if it still has every line of the first release.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use igo_tests::succeed;
use regex_lite::Regex;
use serde_json::Value;
use tempfile::TempDir;

use super::{REPOSITORY, source};
use crate::workshop::Workshop;

const RELEASED_CRATES: [&str; 4] = ["igo_core", "igo_http", "igo_db", "igo_cache"];
const RUSTDOC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/command/released/rustdoc-json");

/// A program cannot name these on stable Rust.
const UNSTABLE_TRAITS: [&str; 2] = ["core::Freeze for", "core::UnsafeUnpin for"];

type Promises = BTreeSet<String>;

#[test]
#[ignore = "documents the first release: use tests/run --deploy"]
fn nothing_that_was_released_is_gone_or_has_changed() {
    let workshop = Workshop::enter();
    let libraries = RELEASED_CRATES.map(|name| format!("-p {}", name.replace('_', "-"))).join(" ");
    let old = workspace_promises(&workshop, source(), &libraries);
    // The linters have checked the dependencies for this selection already.
    let new = workspace_promises(&workshop, Path::new(REPOSITORY), "--workspace");
    assert!(old.len() > 500 && new.len() > old.len(), "{} and {}", old.len(), new.len());
    assert_eq!(broken(&old, &new), [""; 0]);
}

#[test]
fn the_comparison_tells_a_break_from_an_addition() {
    let breaks = [
        ("pub fn f() {}", ""),
        ("pub fn f(a: u8) {}", "pub fn f(a: u16) {}"),
        ("#[derive(Clone)] pub struct S;", "pub struct S;"),
        ("pub struct S(u8);", "pub struct S(*const u8);"),
        ("pub enum E { A }", "pub enum E { A, B }"),
        ("pub enum E { A { a: u8 } }", "pub enum E { A { a: u8, b: u8 } }"),
        ("pub struct S { pub a: u8 }", "pub struct S { pub a: u8, b: u8 }"),
        ("pub trait T { fn f() {} }", "pub trait T { fn f(); }"),
    ];
    let additions = [
        ("pub fn f(a: u8) {}", "pub fn f(b: u8) {} pub fn g() {}"),
        ("#[non_exhaustive] pub enum E { A }", "#[non_exhaustive] pub enum E { A, B }"),
        (
            "pub async fn f() -> u8 { 0 }",
            "pub fn f() -> impl Future<Output = u8> + Send { async { 0 } }",
        ),
        ("pub trait T {}", "pub trait T { fn f() {} }"),
        (
            "pub struct S; pub fn f(_: S) {}",
            "mod m { pub struct S; } pub use m::S; pub fn f(_: S) {}",
        ),
    ];
    let promises_of = |code: &str| {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("sample.rs"), code).unwrap();
        let arguments = ["sample.rs", "--edition=2024", "--crate-type=lib"];
        succeed(Command::new(RUSTDOC).args(arguments).current_dir(&folder));
        crate_promises(folder.path().join("doc/sample.json"))
    };
    for (pairs, is_compatible) in [(&breaks[..], false), (&additions[..], true)] {
        for (old, new) in pairs {
            assert_eq!(
                broken(&promises_of(old), &promises_of(new)).is_empty(),
                is_compatible,
                "{new}"
            );
        }
    }
}

/// The old promises that are gone. One that has only lost its `where` clause still holds.
fn broken<'a>(old: &'a Promises, new: &'a Promises) -> Vec<&'a str> {
    let is_wider_now = |line: &str| line.split_once(" where ").is_some_and(|it| new.contains(it.0));
    old.difference(new).map(String::as_str).filter(|line| !is_wider_now(line)).collect()
}

fn workspace_promises(workshop: &Workshop, workspace: &Path, packages: &str) -> Promises {
    let target = TempDir::new().unwrap();
    let mut doc =
        workshop.cargo(&format!("doc --locked {packages} --all-features --no-deps --lib"));
    succeed(
        doc.env("RUSTDOC", RUSTDOC).arg("--target-dir").arg(target.path()).current_dir(workspace),
    );
    let files = RELEASED_CRATES.map(|name| target.path().join(format!("doc/{name}.json")));
    let mut promises: Promises = files.into_iter().flat_map(crate_promises).collect();

    let mut metadata = workshop.cargo("metadata --no-deps --format-version 1");
    let metadata: Value = serde_json::from_str(&succeed(metadata.current_dir(workspace))).unwrap();
    for package in list(&metadata["packages"]).iter().filter(|it| it["publish"].is_null()) {
        let features = package["features"].as_object().unwrap().keys();
        promises.extend(features.map(|name| format!("feature {name} of {}", package["name"])));
    }
    promises
}

/// Every public item with its signature, every trait implementation, and every closed list.
fn crate_promises(file: PathBuf) -> Promises {
    let docs: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let api = public_api::Builder::from_rustdoc_json(file).omit_blanket_impls(true);
    let api = api.build().unwrap();
    let items = api.items().map(|item| as_a_caller_sees(&item.to_string()));
    let items = items.filter(|line| !UNSTABLE_TRAITS.iter().any(|name| line.contains(name)));
    let index = &docs["index"];
    let closed = index.as_object().unwrap().values().filter_map(|item| closed_list(item, index));
    items.chain(closed).collect()
}

/// Takes out of a signature what no caller can depend on.
fn as_a_caller_sees(line: &str) -> String {
    static PATTERNS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
        let patterns = [
            r"^(#\S+ )*pub ([a-z]+ )*[\w:]+",
            r"(\w+)::(?:[a-z_]\w*::)+([A-Z])",
            r"(\(|, )\w+: ",
            r"\(_(, _)*\)$",
            r"^pub fn (.*) -> impl core::Future<Output = (.*)> \+ core::Send$",
        ];
        patterns.map(|pattern| Regex::new(pattern).unwrap())
    });
    let [own_path, inner_modules, parameter_name, private_fields, returns_future] = &*PATTERNS;
    // The item's own path is public. The types in its signature are named by where they are defined.
    let (path, rest) = line.split_at(own_path.find(line).map_or(0, |it| it.end()));
    let rest = inner_modules.replace_all(rest, "$1::$2");
    let rest = parameter_name.replace_all(&rest, "$1");
    let line = format!("{path}{}", private_fields.replace_all(&rest, ""));
    returns_future.replace_all(&line, "pub async fn $1 -> $2").into_owned()
}

/// The members that a user's `match`, struct literal or `impl` must name, so that one more is a break.
fn closed_list(item: &Value, index: &Value) -> Option<String> {
    let (kind, inner) = item["inner"].as_object()?.iter().next()?;
    let fields = inner["kind"].get("plain").or(inner["kind"].get("struct"));
    let members = match (kind.as_str(), fields) {
        _ if list(&item["attrs"]).contains(&"non_exhaustive".into()) => return None,
        ("enum", _) => &inner["variants"],
        ("trait", _) => &inner["items"],
        (_, Some(fields)) if fields["has_stripped_fields"] == false => &fields["fields"],
        _ => return None,
    };
    let members = list(members).iter().map(|id| &index[id.to_string()]);
    let required = members.filter(|it| it["inner"]["function"]["has_body"] != true);
    let names: BTreeSet<_> = required.filter_map(|it| it["name"].as_str()).collect();
    Some(format!("{kind} {} has exactly {names:?}", item["name"]))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}
