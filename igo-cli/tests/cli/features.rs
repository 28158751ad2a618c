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
fn an_edited_migration_job_is_kept_and_reported() {
    let project = Folder::project("--features db");
    project.edit("deploy/migrate.yaml", "backoffLimit: 2", "backoffLimit: 5");
    assert_has(&project.succeed("disable db"), "run `igo doctor`");
    assert_has(&project.fail("doctor"), "this runs migrate, and db is off");
}

#[test]
fn a_service_that_becomes_a_worker_is_probed_on_the_admin_port() {
    let project = Folder::project("");
    assert_has(&project.succeed("disable http"), "run `igo doctor`");
    assert_has(&project.fail("doctor"), "readinessProbe asks on port http, where nothing listens");
    project.succeed("doctor --fix");

    let born_a_worker = Folder::project("--no-default-features");
    for file in ["Cargo.toml", "deploy/kubernetes.yaml"] {
        assert_eq!(project.read(file), born_a_worker.read(file));
    }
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
