//! The public API and the Cargo features, compared with those of each earlier release.

use std::{fs, process::Command};

use igo_tests::succeed;
use serde_json::Value;
use tempfile::TempDir;

use super::{
    REPOSITORY,
    history::{AS_FOR_THE_TESTS, EARLIER_RELEASES},
    promises::{self, Promises},
};
use crate::workshop::Workshop;

const RUSTDOC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/command/released/rustdoc-json");

#[test]
#[ignore = "documents the earlier releases: use tests/run --deploy"]
fn nothing_that_was_released_is_gone_or_has_changed() {
    let workshop = Workshop::enter();
    let current = Documented::by(|words| {
        let mut cargo = workshop.cargo(words);
        cargo.current_dir(REPOSITORY);
        cargo
    });

    let mut breaks = Vec::new();
    for release in EARLIER_RELEASES {
        let earlier = Documented::by(|words| release.cargo(&workshop, words));
        let mut compared = 0;
        for library in release.libraries {
            let old = earlier.promises(library);
            let new = current.promises(library);
            compared += old.len();
            for promise in promises::broken(&old, &new) {
                breaks.push(format!("{library} of {}: {promise}", release.commit));
            }
        }
        assert!(compared > 500, "found only {compared} promises in {}", release.commit);
    }
    assert!(breaks.is_empty(), "these no longer hold:\n{}", breaks.join("\n"));
}

#[test]
fn the_comparison_finds_a_break() {
    for (old, new) in [
        ("pub fn f() {}", ""),
        ("pub fn f() {}", "#[doc(hidden)] pub fn f() {}"),
        ("pub fn f(a: u8) {}", "pub fn f(a: u16) {}"),
        ("#[derive(Clone)] pub struct S;", "pub struct S;"),
        ("pub struct S(u8);", "pub struct S(*const u8);"),
        ("pub enum E { A }", "pub enum E { A, B }"),
        ("pub enum E { A { a: u8 } }", "pub enum E { A { a: u8, b: u8 } }"),
        ("pub struct S { pub a: u8 }", "pub struct S { pub a: u8, b: u8 }"),
        ("pub trait T { fn f() {} }", "pub trait T { fn f(); }"),
    ] {
        assert!(!is_compatible(old, new), "from {old} to {new}");
    }
}

#[test]
fn the_comparison_allows_what_no_caller_can_notice() {
    for (old, new) in [
        ("#[doc(hidden)] pub fn f() {}", ""),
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
    ] {
        assert!(is_compatible(old, new), "from {old} to {new}");
    }
}

/// A workspace as rustdoc and Cargo describe it.
struct Documented {
    target: TempDir,
    metadata: Value,
}

impl Documented {
    /// `cargo` makes a command that runs in the workspace.
    fn by(cargo: impl Fn(&str) -> Command) -> Self {
        let target = TempDir::new().unwrap();
        let mut doc =
            cargo(&format!("doc --locked {AS_FOR_THE_TESTS} --lib --all-features --no-deps"));
        succeed(doc.env("RUSTDOC", RUSTDOC).arg("--target-dir").arg(target.path()));
        let metadata = succeed(&mut cargo("metadata --no-deps --format-version 1"));
        Self { target, metadata: serde_json::from_str(&metadata).unwrap() }
    }

    fn promises(&self, library: &str) -> Promises {
        let file = format!("doc/{}.json", library.replace('-', "_"));
        let mut all = promises::of_items(&self.target.path().join(file));
        all.extend(promises::of_features(&self.metadata, library));
        all
    }
}

fn is_compatible(old_code: &str, new_code: &str) -> bool {
    promises::broken(&promises_of(old_code), &promises_of(new_code)).is_empty()
}

fn promises_of(code: &str) -> Promises {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("sample.rs"), code).unwrap();
    let arguments = ["sample.rs", "--edition=2024", "--crate-type=lib"];
    succeed(Command::new(RUSTDOC).args(arguments).current_dir(&folder));
    promises::of_items(&folder.path().join("doc/sample.json"))
}
