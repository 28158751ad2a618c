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
        ("../up", "not valid, since it is a path"),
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
fn a_workspace_that_does_not_list_it_and_a_repository_are_left_untouched() {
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
fn only_the_copy_of_igo_is_marked_as_vendored() {
    let project = Folder::project("");
    let marks = project.git("check-attr --all third_party/igo/igo-core/src/lib.rs");
    for mark in ["linguist-vendored", "linguist-generated", "gitlab-generated"] {
        assert_has(&marks, &format!("{mark}: set"));
    }
    assert_eq!(project.git("check-attr --all src/lib.rs third_party/other/lib.rs"), "");
}

#[test]
fn a_bare_project_has_the_hooks_and_the_deployment_files_and_no_example() {
    let project = Folder::project("--bare");
    project.succeed("enable jobs cache");
    assert_has(&project.read("src/lib.rs"), "async fn on_shutdown");
    assert_has(&project.read("src/lib.rs"), "async fn on_crash");
    assert_has(&project.read("deploy/kubernetes.yaml"), "kind: Service");
    assert!(project.has("deploy/migrate.yaml"));
    project.succeed("doctor --strict");

    for file in project.git("ls-files --others --exclude=third_party --exclude=*.lock").lines() {
        let text = project.read(file).to_lowercase();
        assert!(!["notes", "stats", "announce"].iter().any(|word| text.contains(word)), "{file}");
    }
}

#[test]
fn igo_can_come_from_a_checkout() {
    let folder = Folder::empty();
    expect(folder.command("new shop --path").arg(concat!(env!("CARGO_MANIFEST_DIR"), "/..")), 0);
    let core = env!("CARGO_MANIFEST_DIR").replace("igo-cli", "igo-core");
    assert_has(&folder.read("shop/Cargo.toml"), &core);
    assert_has(&expect(&mut folder.command_in("shop", "upgrade"), 1), "does not take igo from");
}

#[test]
fn the_only_conditions_in_lib_rs_are_those_of_the_routes_and_the_jobs() {
    for options in ["", "--bare"] {
        assert_eq!(Folder::project(options).read("src/lib.rs").matches("cfg(").count(), 2);
    }
}
