//! The public API and the Cargo features, compared with those of the first release.

use std::{collections::BTreeSet, path::Path};

use igo_tests::succeed;
use serde_json::Value;

use super::{REPOSITORY, source};
use crate::workshop::Workshop;

const RELEASED_CRATES: [&str; 4] = ["igo_core", "igo_http", "igo_db", "igo_cache"];

/// One line for each public item with its signature, each trait implementation and each feature.
fn surface(workshop: &Workshop, workspace: &Path, name: &str) -> BTreeSet<String> {
    let target = workshop.root.join(name);
    let mut doc = workshop.cargo("doc --locked --workspace --all-features --no-deps --lib");
    doc.env("RUSTDOC", concat!(env!("CARGO_MANIFEST_DIR"), "/command/released/rustdoc-json"));
    succeed(doc.arg("--target-dir").arg(&target).current_dir(workspace));

    let mut lines = BTreeSet::new();
    for name in RELEASED_CRATES {
        let api = public_api::Builder::from_rustdoc_json(target.join(format!("doc/{name}.json")));
        let api = api.omit_blanket_impls(true).build().unwrap();
        lines.extend(api.items().map(ToString::to_string));
    }
    let metadata =
        succeed(workshop.cargo("metadata --no-deps --format-version 1").current_dir(workspace));
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    for package in
        metadata["packages"].as_array().unwrap().iter().filter(|it| it["publish"].is_null())
    {
        let features = package["features"].as_object().unwrap().keys();
        lines.extend(features.map(|feature| format!("feature {feature} of {}", package["name"])));
    }
    lines
}

#[test]
#[ignore = "documents the first release: use tests/run --deploy"]
fn nothing_that_was_released_is_gone_or_has_changed() {
    let workshop = Workshop::enter();
    let old = surface(&workshop, source(), "released-api");
    let new = surface(&workshop, Path::new(REPOSITORY), "current-api");
    let gone: Vec<_> = old.difference(&new).collect();
    assert!(gone.is_empty(), "{gone:#?}");
}
