//! `igo upgrade`.

use std::{fs, os::unix::fs::symlink};

use sha2::{Digest, Sha256};

use crate::folder::{Folder, assert_has};

pub(crate) const LIB: &str = "third_party/igo/igo-core/src/lib.rs";
const ROOT: &str = "third_party/igo/Cargo.toml";

/// Changes a file as another release would have written it.
pub(crate) fn as_released(project: &Folder, file: &str, old: &str, new: &str) {
    let sum = || -> String {
        Sha256::digest(project.read(file)).iter().map(|byte| format!("{byte:02x}")).collect()
    };
    let before = sum();
    project.edit(file, old, new);
    project.edit("third_party/igo/SHA256SUMS", &before, &sum());
}

#[test]
fn an_older_copy_is_replaced_whatever_its_line_ends() {
    let project = Folder::project("");
    assert_has(&project.succeed("upgrade"), "up to date");
    let current = project.read(LIB);
    as_released(&project, LIB, "mod app;", "mod old;");
    project.write(LIB, project.read(LIB).replace('\n', "\r\n"));
    assert_has(&project.succeed("upgrade"), "Upgraded");
    assert_eq!(project.read(LIB), current);
}

#[test]
fn the_lock_file_follows_to_the_new_version() {
    let project = Folder::project("");
    let version = env!("CARGO_PKG_VERSION");
    as_released(&project, ROOT, version, "0.0.1");
    let locked = |version: &str| format!("name = \"igo-core\"\nversion = \"{version}\"");
    project.edit("Cargo.lock", &locked(version), &locked("0.0.1"));
    project.succeed("upgrade");
    assert_has(&project.read("Cargo.lock"), &locked(version));
}

#[test]
fn a_copy_without_the_vendored_mark_gains_it() {
    let project = Folder::project("");
    fs::remove_file(project.path.join("third_party/igo/.gitattributes")).unwrap();
    let sums = project.read("third_party/igo/SHA256SUMS");
    project.write("third_party/igo/SHA256SUMS", sums.split_once(".gitattributes\n").unwrap().1);
    project.write(".gitattributes", "*.sql text\n");
    project.succeed("upgrade");
    assert_has(&project.git(&format!("check-attr linguist-vendored {LIB}")), ": set");
    assert_eq!(project.read(".gitattributes"), "*.sql text\n");
}

#[test]
fn a_copy_behind_a_link_is_refreshed_where_it_is() {
    let project = Folder::project("");
    as_released(&project, LIB, "mod app;", "mod old;");
    let [link, shared] = ["third_party/igo", "../shared"].map(|path| project.path.join(path));
    fs::rename(&link, &shared).unwrap();
    symlink(shared, &link).unwrap();
    project.succeed("upgrade");
    assert!(link.is_symlink());
    assert_has(&project.read("../shared/igo-core/src/lib.rs"), "mod app;");
}

#[test]
fn edits_are_named_and_kept_unless_forced() {
    let project = Folder::project("");
    let added = "third_party/igo/mine.rs";
    project.edit(LIB, "mod app;", "mod app; // mine");
    project.write(added, "");
    assert_has(&project.fail("upgrade"), &format!("  {LIB}\n  {added}\n"));
    assert_has(&project.read(LIB), "// mine");

    project.succeed("upgrade --force");
    assert!(!project.read(LIB).contains("// mine") && !project.has(added));
}

#[test]
fn a_newer_copy_is_not_downgraded() {
    let project = Folder::project("");
    as_released(&project, ROOT, env!("CARGO_PKG_VERSION"), "999.0.0");
    assert_has(&project.fail("upgrade"), "is 999.0.0, and this igo only");
}
