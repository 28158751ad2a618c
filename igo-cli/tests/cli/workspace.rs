//! A project that is a member of a Cargo workspace.

use std::fs;

use crate::{
    folder::{Folder, assert_has, expect},
    upgrade::{LIB, as_released},
};

const PACKAGE: &str = "[package]\nname = 'top'\nedition = '2024'\n";

fn workspace(manifest: &str) -> Folder {
    let folder = Folder::empty();
    folder.write("Cargo.toml", manifest);
    if manifest.contains("[package]") {
        folder.write("src/lib.rs", "");
    }
    folder
}

/// A workspace with the member `services/shop`.
fn with_shop(options: &str) -> Folder {
    let folder = workspace("[workspace]\nresolver = '3'\nmembers = ['services/*']\n");
    succeed_in(&folder, "services", &format!("new shop {options}"));
    folder
}

#[track_caller]
fn succeed_in(folder: &Folder, subfolder: &str, words: &str) -> String {
    expect(&mut folder.command_in(subfolder, words), 0)
}

#[test]
fn it_is_a_member_however_the_root_lists_it() {
    for (package, members, place) in [
        ("", "['crates/*']", "crates"),
        ("", "['*']", "."),
        ("", "['*/*']", "crates"),
        ("", "['./apps/eu/sh?p/']", "apps/eu"),
        ("", "['my apps/shop']", "my apps"),
        (PACKAGE, "['.', 'crates/*']", "crates"),
    ] {
        let shared = "[workspace.package]\nversion = '9.9.9'\nedition = '2018'\n";
        let folder = workspace(&format!("{package}[workspace]\nmembers = {members}\n{shared}"));
        succeed_in(&folder, place, "new shop --features db");

        let packages = folder.locked_packages();
        assert_has(&packages, "shop v0.1.0");
        assert_has(&packages, concat!("igo-core v", env!("CARGO_PKG_VERSION")));
        assert!(!packages.contains("igo-jobs") && !packages.contains("profile"), "{packages}");
        for file in [".git", "Cargo.lock", "third_party"] {
            assert!(!folder.has(&format!("{place}/shop/{file}")), "{members}: {file}");
        }
        succeed_in(&folder, &format!("{place}/shop"), "doctor --strict");
    }
}

#[test]
fn a_command_in_the_root_names_the_members() {
    assert_has(&with_shop("").fail("run"), "services/shop");
}

#[test]
fn the_workspaces_builds_are_ignored_unless_it_has_its_own_rules() {
    let folder = with_shop("");
    assert_eq!(folder.read(".gitignore"), "/target\n");
    folder.write(".gitignore", "mine\n");
    succeed_in(&folder, "services", "new mailer");
    assert_eq!(folder.read(".gitignore"), "mine\n");
}

#[test]
fn it_stands_alone_where_the_root_does_not_list_it() {
    for (table, place) in [
        ("members = ['crates/*']", "tools"),
        ("members = ['crates/*']", "crates/more"),
        ("members = ['crates/*']\nexclude = ['crates/shop']", "crates"),
    ] {
        let manifest = format!("[workspace]\n{table}\n");
        let mut folder = workspace(&manifest);
        succeed_in(&folder, place, "new shop");
        assert_eq!(folder.read("Cargo.toml"), manifest);
        folder.path.extend([place, "shop"]);
        assert_has(&folder.locked_packages(), "shop/third_party/igo/igo-core");
    }
}

#[test]
fn the_root_manifest_gains_one_entry_and_keeps_its_layout() {
    let folder = workspace(
        "# Ours.\n[workspace]\nmembers = [ 'shop' ] # All.\nexclude = [\n  'old', # Gone.\n]\n",
    );
    folder.add_bom_and_crlf("Cargo.toml");
    let expected = folder.read("Cargo.toml").replace("Gone.", "Gone.\r\n  \"third_party/igo\",");
    folder.succeed("new shop");
    assert_eq!(folder.read("Cargo.toml"), expected);
}

#[test]
fn a_second_member_shares_the_copy_and_has_programs_of_its_own() {
    let folder = with_shop("");
    let root = folder.read("Cargo.toml");
    succeed_in(&folder, "services", "new mail --bare");
    assert_eq!(folder.read("Cargo.toml"), root);
    assert_has(&folder.locked_packages(), "mail v0.1.0");
    assert_eq!(folder.read("Cargo.lock").matches("name = \"igo-core\"").count(), 1);
    for name in ["shop", "mail"] {
        let member = format!("services/{name}");
        assert_has(&folder.read(&format!("{member}/Cargo.toml")), &format!("\"{name}-migrate\""));
        assert_has(&succeed_in(&folder, &member, "exec"), "\n  migrate  ");
    }
}

#[test]
fn a_members_migration_job_runs_its_own_program() {
    let folder = with_shop("");
    succeed_in(&folder, "services/shop", "enable db");
    assert_has(&folder.read("services/shop/deploy/migrate.yaml"), "command: [shop-migrate]");
    succeed_in(&folder, "services/shop", "doctor --strict");
    succeed_in(&folder, "services/shop", "disable db");
    assert!(!folder.has("services/shop/deploy/migrate.yaml"));
}

#[test]
fn the_doctor_follows_a_members_settings_into_its_image() {
    let folder = with_shop("");
    folder.edit("services/shop/Dockerfile", "igo*.toml\"", "igo.toml\"");
    let report = expect(&mut folder.command_in("services/shop", "doctor"), 1);
    assert_has(&report, "igo.production.toml");
}

#[test]
fn upgrade_refreshes_the_shared_copy_from_a_member_or_from_the_root() {
    let folder = with_shop("");
    let current = folder.read(LIB);
    for place in ["services/shop", "."] {
        as_released(&folder, LIB, "mod app;", "mod old;");
        assert_has(&succeed_in(&folder, place, "upgrade"), "Upgraded");
        assert_eq!(folder.read(LIB), current);
        assert!(!folder.has("services/shop/third_party"));
    }
}

#[test]
fn a_copy_that_the_workspace_declares_is_the_one_in_use() {
    let folder = with_shop("");
    as_released(&folder, LIB, "mod app;", "mod old;");
    fs::rename(folder.path.join("third_party"), folder.path.join("libs")).unwrap();
    let declared = "\n[workspace.dependencies]\nigo-core.path = 'libs/igo/igo-core'\n";
    folder.write("Cargo.toml", folder.read("Cargo.toml").replace("third_party", "libs") + declared);
    let member = "services/shop/Cargo.toml";
    folder.write(member, folder.read(member).replace("third_party", "libs"));
    folder.edit(member, "path = \"../../libs/igo/igo-core\"", "workspace = true");

    succeed_in(&folder, "services/shop", "upgrade");
    assert_has(&folder.read("libs/igo/igo-core/src/lib.rs"), "mod app;");
    succeed_in(&folder, "services", "new mail");
    assert_has(&folder.read("services/mail/Cargo.toml"), "igo-core = { workspace = true }");
    assert_has(&folder.locked_packages(), "mail v0.1.0");
    assert!(!folder.has("third_party"));
}

#[test]
fn a_member_that_cannot_be_made_leaves_the_workspace_as_it_was() {
    let folder = with_shop("");
    folder.edit("Cargo.toml", "'services/*'", "'services/*', 'tools*/*'");
    as_released(&folder, "third_party/igo/Cargo.toml", env!("CARGO_PKG_VERSION"), "0.0.1");
    let before = ["Cargo.toml", "Cargo.lock"].map(|file| folder.read(file));
    for (place, words, reason) in [
        ("tools", "new shop", "has a package named shop"),
        ("tools$(x)", "new mail", "a meaning of its own in a Dockerfile"),
        ("tools", "new mail --git file:///elsewhere", "takes igo from another source"),
        ("tools", "new mail", "Run `igo upgrade` first"),
    ] {
        assert_has(&expect(&mut folder.command_in(place, words), 1), reason);
        assert_eq!(folder.path.join(place).read_dir().unwrap().count(), 0);
    }
    assert_eq!(["Cargo.toml", "Cargo.lock"].map(|file| folder.read(file)), before);
}
