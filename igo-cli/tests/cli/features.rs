//! `igo enable` and `igo disable`.

use crate::folder::{Folder, assert_has};

#[test]
fn switching_on_and_off_again_restores_the_manifest_byte_for_byte() {
    let project = Folder::project("");
    project.add_bom_and_crlf("Cargo.toml");
    let before = project.read("Cargo.toml");
    project.succeed("enable db cache db");
    let expected = before.replace(r#"["http"]"#, r#"["http", "db", "cache"]"#);
    assert_eq!(project.read("Cargo.toml"), expected);
    assert!(project.has("deploy/migrate.yaml"));
    project.succeed("doctor");

    project.succeed("disable db,cache");
    assert_eq!(project.read("Cargo.toml"), before);
    assert!(!project.has("deploy/migrate.yaml"));
}

#[test]
fn the_limit_on_a_migrations_wait_comes_and_goes_with_the_database() {
    const FILE: &str = "igo.production.toml";
    let project = Folder::project("");
    let without = project.read(FILE);
    project.succeed("enable db");
    assert_has(&project.read(FILE), r#"migrate_lock_wait = "10m""#);
    assert_eq!(project.read(FILE), Folder::project("--features db").read(FILE));
    project.succeed("disable db");
    assert_eq!(project.read(FILE), without);
}

#[test]
fn the_limit_is_not_added_where_it_would_break_or_override_the_settings() {
    let core = format!("name = \"igo-core\"\nversion = \"{}\"", env!("CARGO_PKG_VERSION"));
    for (file, old, new) in [
        ("igo.production.toml", "[log]", "[db.main]\nmax_size = 5\n[log]"),
        ("igo.toml", "[log]", "[db.main]\nmigrate_lock_wait = '1m'\n[log]"),
        ("Cargo.lock", &*core, "name = \"igo-core\"\nversion = \"0.1.0\""),
    ] {
        let project = Folder::project("");
        project.edit(file, old, new);
        let before = project.read("igo.production.toml");
        project.succeed("enable db");
        assert_eq!(project.read("igo.production.toml"), before, "{file}");
    }
}

#[test]
fn an_edited_migration_job_is_kept_and_reported() {
    let project = Folder::project("--features db");
    project.edit("deploy/migrate.yaml", "backoffLimit: 2", "backoffLimit: 5");
    assert_has(&project.succeed("disable db"), "run `igo doctor`");
    assert_has(&project.fail("doctor"), "this runs migrate, and db is off");
}

#[test]
fn jobs_bring_the_database_and_their_settings_with_them() {
    let project = Folder::project("");
    let before = project.read("Cargo.toml");
    project.write("igo.production.toml", "jobs.of_my_own = 1");
    assert!(!project.succeed("config --env production").contains("jobs.concurrency"));

    project.succeed("enable jobs db");
    assert!(project.has("deploy/migrate.yaml"));
    assert_has(&project.succeed("config"), "jobs.concurrency");
    assert_has(&project.fail("config --env production"), "jobs.of_my_own");
    assert_has(&project.fail("disable db"), "another default feature");
    project.succeed("disable db jobs");
    assert_eq!(project.read("Cargo.toml"), before);
}

#[test]
fn a_project_may_be_named_jobs() {
    let folder = Folder::empty();
    folder.succeed("new jobs");
    assert!(folder.has("jobs/src/bin/job-queue.rs"));
    assert_has(&folder.read("jobs/Cargo.toml"), "name = \"job-queue\"");
}

#[test]
fn a_setting_whose_feature_is_off_names_the_command_that_turns_it_on() {
    let project = Folder::project("");
    for (line, feature) in [
        ("metrics.requests = true", "metrics"),
        ("webhook.url = 'http://example.com'", "webhook"),
        ("http.servers.inner = { port = 1, tls.cert = 'a.pem' }", "tls"),
        ("jobs.concurrency = 1", "jobs"),
    ] {
        project.write("igo.development.toml", line);
        assert_has(&project.succeed("config"), &format!("run `igo enable {feature}`"));
        project.succeed(&format!("enable {feature}"));
        assert!(!project.succeed("config").contains("igo enable"));
    }
}

#[test]
fn a_manifest_of_the_first_release_gains_the_features_that_need_no_code() {
    let project = Folder::project("");
    let manifest = project
        .read("Cargo.toml")
        .replace("igo-http\" }", "igo-http\", features = [\"metrics\"] }");
    let old: Vec<_> = manifest.lines().filter(|line| !line.contains("[\"igo-http/")).collect();
    project.write("Cargo.toml", old.join("\n") + "\n");
    let before = project.read("Cargo.toml");
    project.succeed("enable metrics");
    assert_eq!(project.read("Cargo.toml"), before);

    project.succeed("enable tls");
    project.succeed("disable metrics");
    let after = project.read("Cargo.toml");
    for part in [r#"default = ["http", "tls"]"#, r#"tls = ["igo-http/tls"]"#, "features = []"] {
        assert_has(&after, part);
    }
    project.edit("third_party/igo/igo-http/Cargo.toml", "\notel = ", "\nother = ");
    assert_has(&project.fail("enable otel"), "Run `igo upgrade` first");
}
