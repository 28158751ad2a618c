//! Secrets in `igo config` and in `igo doctor`.

use crate::folder::{Folder, assert_has, expect};

#[test]
fn config_masks_a_field_of_the_secret_type_and_a_value_from_a_file() {
    let project = Folder::project("--features db");
    project.write("src/bank.rs", "struct Bank { branch: String, login: Secret }");
    project.write(".env", "IGO_BANK__LOGIN=hush\nIGO_BANK__BRANCH=north\nDATABASE_URL_FILE=url\nIGO_SHUTDOWN__DELAY_FILE=delay");
    project.write("url", "postgres://ann:hush@db/shop\n");
    project.write("delay", "7s\n");
    let shown = project.succeed("config");
    for part in ["north", "DATABASE_URL_FILE in .env", "The kill time is 22s"] {
        assert_has(&shown, part);
    }
    assert!(!shown.contains("hush"), "{shown}");
    let missing = expect(project.command("config").env("DATABASE_URL_FILE", "nowhere"), 1);
    assert_has(&missing, "the file that DATABASE_URL_FILE names");
}

#[test]
fn the_doctor_notes_a_committed_secret_and_does_not_show_it() {
    let project = Folder::project("--features db");
    assert!(!project.succeed("doctor").contains("is a secret"));
    project.write("src/bank.rs", "struct Bank { login: Secret }");
    let settings = "[bank]\nlogin = 'hush'\napi_key = 'hush'\nsort_key = 'name'\n";
    project.write("igo.staging.toml", format!("db.main.url = 'postgres://a:hush@db'\n{settings}"));
    project.edit("compose.yaml", "${PRODUCTION_REDIS_URL:-}", "redis://:hush@cache");
    for shown in [project.succeed("doctor --strict"), project.succeed("doctor --json")] {
        for key in ["db.main.url", "bank.login", "bank.api_key", "REDIS_URL"] {
            assert_has(&shown, &format!("{key} is a secret in a committed file"));
        }
        assert!(!shown.contains("hush") && !shown.contains("sort_key"), "{shown}");
    }
}

#[test]
fn the_doctor_takes_the_values_of_the_test_settings_for_stand_ins() {
    let project = Folder::project("");
    project.write("igo.test.toml", "bank.api_key = 'for-tests'");
    assert!(!project.succeed("doctor").contains("secret"));
}

#[test]
fn the_doctor_never_opens_the_file_that_a_variable_names() {
    let project = Folder::project("--features db");
    project.write("timeout", "1h");
    project.edit(
        "compose.yaml",
        "REDIS_URL: ${PRODUCTION_REDIS_URL:-}",
        "DATABASE_URL_FILE: /run/secrets/url",
    );
    project.succeed("doctor --strict");
    let variable =
        format!("IGO_SHUTDOWN__TIMEOUT_FILE: {}", project.path.join("timeout").display());
    project.edit("compose.yaml", "DATABASE_URL: ${PRODUCTION_DATABASE_URL:-}", &variable);
    assert_has(&project.succeed("doctor"), "IGO_SHUTDOWN__TIMEOUT_FILE names a file");
    project.fail("doctor --strict");
}
