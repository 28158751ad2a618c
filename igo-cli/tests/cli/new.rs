//! `igo new`.

use std::{fs, process::Command};

use walkdir::WalkDir;

use crate::folder::{Folder, assert_has, expect};

#[test]
fn a_project_is_whole_and_each_deployment_file_has_its_kill_time() {
    let mut folder = Folder::empty();
    assert_has(&folder.succeed("new my_shop --features db"), "cd my_shop\n  igo run");
    assert_eq!(folder.entries(), 1);
    folder.path.push("my_shop");
    for (file, part) in [
        ("ecosystem.config.js", "kill_timeout: 20000,"),
        ("deploy/kubernetes.yaml", "terminationGracePeriodSeconds: 30\n"),
        ("deploy/kubernetes.yaml", "IGO_SHUTDOWN__MAX_DELAY\n              value: 15s\n"),
        ("deploy/migrate.yaml", "\"my-shop-migrate\""),
        ("deploy/my_shop.service", "TimeoutStopSec=20\n"),
        ("compose.yaml", "stop_grace_period: 20s\n"),
        ("Cargo.toml", r#"default = ["http", "db"]"#),
        ("Cargo.lock", "name = \"hyper\""),
        (".gitignore", "/.igo"),
        (".git/HEAD", "ref:"),
        ("third_party/igo/igo-core/src/lib.rs", "pub mod config;"),
    ] {
        assert_has(&folder.read(file), part);
    }

    let own = |entry: &walkdir::DirEntry| {
        !entry.path().ends_with("third_party") && !entry.path().ends_with(".git")
    };
    let entries = WalkDir::new(&folder.path).into_iter().filter_entry(own).map(Result::unwrap);
    for file in entries.filter(|entry| entry.file_type().is_file()) {
        let text = fs::read_to_string(file.path()).unwrap();
        assert!(!text.contains("{{") && !text.contains("{%"), "{file:?} is not rendered");
    }
}

#[test]
fn a_bad_name_is_explained_and_nothing_is_written() {
    let folder = Folder::empty();
    let long = "a".repeat(51);
    for (name, reason) in [
        ("fn", "a Rust keyword"),
        ("std", "Rust's own crates"),
        ("deps", "reserved by Cargo"),
        ("migrate", "the project's scripts"),
        ("igo-core", "the project's dependencies"),
        (&long, "longer than 50"),
        ("1app", "not valid"),
        ("My App", "not valid"),
        ("../up", "not valid"),
        ("app-", "not valid"),
        ("{{x}}", "not valid"),
        ("", "not valid"),
    ] {
        assert_has(&expect(folder.command("new").arg(name), 1), reason);
    }
    assert_has(&folder.fail("new shop --path nowhere"), "nowhere is not a checkout of igo");
    assert_eq!(folder.entries(), 0);
}

#[test]
fn an_occupied_folder_is_left_alone_and_an_empty_one_is_used() {
    let folder = Folder::empty();
    folder.write("full/notes.txt", "mine");
    folder.write("file", "mine");
    for name in ["full", "file"] {
        assert_has(&folder.fail(&format!("new {name}")), "already exists");
    }
    assert_eq!([folder.read("full/notes.txt"), folder.read("file")], ["mine", "mine"]);

    fs::create_dir(folder.path.join("empty")).unwrap();
    folder.succeed("new empty");
    assert!(folder.has("empty/Cargo.toml"));
}

#[test]
fn a_workspace_and_a_repository_around_it_are_left_untouched() {
    let mut folder = Folder::empty();
    let manifest = "[workspace]\nmembers = []\n";
    folder.write("Cargo.toml", manifest);
    expect(Command::new("git").arg("init").arg(&folder.path), 0);
    folder.succeed("new shop");
    assert_eq!(folder.read("Cargo.toml"), manifest);
    assert!(!folder.has("shop/.git"));
    folder.path.push("shop");
    assert_has(&folder.succeed("exec"), "stats");
}

#[test]
fn igo_can_come_from_a_repository() {
    let folder = Folder::project("--git file:///srv/i\"go --rev v1");
    let manifest: toml_edit::DocumentMut = folder.read("Cargo.toml").parse().unwrap();
    for package in ["igo-core", "igo-http", "igo-db", "igo-cache", "igo-jobs"] {
        let source = ["git", "rev"].map(|key| manifest["dependencies"][package][key].as_str());
        assert_eq!(source, [Some("file:///srv/i\"go"), Some("v1")]);
    }
    assert!(!folder.has("third_party"));
    assert_has(&folder.fail("upgrade"), "does not take igo from third_party/igo");
}

#[test]
fn igo_can_come_from_a_checkout() {
    let folder = Folder::empty();
    expect(folder.command("new shop --path").arg(concat!(env!("CARGO_MANIFEST_DIR"), "/..")), 0);
    assert_has(&folder.read("shop/Cargo.toml"), env!("CARGO_MANIFEST_DIR"));
}

#[test]
fn conditions_stand_only_on_modules_state_fields_and_lines_of_assemble() {
    let project = Folder::project("");
    let files = WalkDir::new(project.path.join("src")).into_iter().map(Result::unwrap);
    for file in files.filter(|file| file.file_type().is_file() && file.file_name() != "lib.rs") {
        let text = fs::read_to_string(file.path()).unwrap();
        let lines: Vec<_> = text.lines().collect();
        for [_, item] in lines.array_windows().filter(|[line, _]| line.contains("#[cfg")) {
            // The migration script comes from igo-jobs if there is a job queue to install.
            assert!(
                item.contains("mod ") || item.ends_with("::migrate_script;"),
                "{file:?}: {item}"
            );
        }
    }
}
