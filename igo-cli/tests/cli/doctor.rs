//! `igo doctor`, on the generated files.

use std::fs::File;

use crate::folder::{Folder, assert_has, expect};

const KUBERNETES: &str = "deploy/kubernetes.yaml";
const UNIT: &str = "deploy/shop.service";
const PM2: &str = "ecosystem.config.js";
const PRODUCTION: &str = "igo.production.toml";

#[test]
fn a_longer_budget_is_carried_into_every_file_and_nothing_else_changes() {
    let project = Folder::project("");
    project.edit(KUBERNETES, "replicas: 3", "replicas: 7 # für den Andrang");
    project.edit(PRODUCTION, "delay = \"5s\"", "delay = \"5s\"\ntimeout = \"29500ms\"");
    let expected = [
        (KUBERNETES, "Seconds: 30", "Seconds: 50"),
        (UNIT, "StopSec=20", "StopSec=40"),
        (PM2, "20000", "39500"),
        ("compose.yaml", "20s", "40s"),
    ]
    .map(|(file, old, new)| {
        project.add_bom_and_crlf(file);
        (file, project.read(file).replace(old, new))
    });
    project.add_bom_and_crlf(PRODUCTION);

    let verdict = project.fail("doctor");
    assert_has(&verdict, "kill_timeout allows 20s, and the kill time is 39.5s");
    assert_has(&verdict, " 4 wrong, 0 not checked.\n`igo doctor --fix` mends 4.");
    project.succeed("doctor --fix");
    for (file, text) in expected {
        assert_eq!(project.read(file), text);
    }
}

#[test]
fn each_wrong_value_is_named_and_put_back() {
    let project = Folder::project("");
    for (file, right, wrong, complaint) in [
        ("Dockerfile", r#"CMD ["shop"]"#, "CMD shop", "a shell starts the app"),
        ("Dockerfile", r#"["shop"]"#, r#"["sh", "-c", "shop"]"#, "a shell starts the app"),
        ("Dockerfile", "EXPOSE 3000", "EXPOSE 80", "EXPOSE names 80"),
        ("compose.yaml", "3000:3000", "3000:80", "this publishes 80"),
        (KUBERNETES, "path: /health/live", "path: /healthz", "livenessProbe asks for /healthz"),
        (KUBERNETES, "port: http", "port: 8080", "asks on port 8080, where nothing listens"),
        (KUBERNETES, "containerPort: 3000", "containerPort: 80", "the port named http is 80"),
        (UNIT, "Type=notify", "Type=simple", "Type is not notify"),
        (UNIT, "StopSec=20", "StopSec=5s", "TimeoutStopSec allows 5s"),
        (PM2, "wait_ready: true", "wait_ready: false", "wait_ready is off"),
        (PM2, "20000", "2 * 1000", "kill_timeout allows 2s"),
    ] {
        let original = project.read(file);
        project.edit(file, right, wrong);
        assert_has(&project.fail("doctor"), complaint);
        assert_has(&project.succeed("doctor --fix"), file);
        assert_eq!(project.read(file), original);
        assert!(!project.succeed("doctor --fix").contains("fixed"));
    }
}

#[test]
fn a_missing_kill_time_counts_as_the_managers_default_and_is_added() {
    let project = Folder::project("");
    project.edit(PM2, "kill_timeout: 20000,", "// kill_timeout: 20000,");
    project.edit("compose.yaml", "stop_grace_period", "# stop_grace_period");
    project.edit(KUBERNETES, "terminationGrace", "# terminationGrace");
    project.edit(UNIT, "TimeoutStopSec", "#TimeoutStopSec");
    project.edit(PRODUCTION, "\"5s\"", "\"2m\"");
    let verdict = project.fail("doctor");
    for default in ["1.6s", "10s", "30s", "90s"] {
        assert_has(&verdict, &format!("allows {default},"));
    }
    project.succeed("doctor --fix");
    assert_has(&project.read(PM2), "\n      kill_timeout: 135000,\n");
    assert_has(&project.read(KUBERNETES), "\n      terminationGracePeriodSeconds: 135\n");
}

#[test]
fn what_only_a_person_can_mend_is_reported_and_left() {
    let project = Folder::project("");
    let pre_stop = "lifecycle: {preStop: {sleep: {seconds: 1}}}\n          envFrom: [";
    let oversized = "#".repeat(1 << 20);
    for (file, right, wrong, complaint) in [
        (PRODUCTION, "\"5s\"", "0", "shutdown.delay is 0"),
        (PRODUCTION, "0.0.0.0", "127.0.0.1", "http.host is 127.0.0.1"),
        (PRODUCTION, "host", "hots", "http.hots"),
        (PRODUCTION, "\"5s\"", "\"soon\"", "shutdown.delay"),
        (PM2, "\"production\"", "\"development\"", "IGO_ENV is not set to production"),
        (UNIT, "ENABLED=true", "ENABLED=false", "reload.enabled is off"),
        ("Dockerfile", r#"CMD ["shop"]"#, "CMD migrate && shop", "a shell starts the app"),
        (KUBERNETES, "envFrom:", pre_stop, "not valid YAML"),
        (KUBERNETES, "#", &oversized, "larger than 1 MiB"),
    ] {
        let original = project.read(file);
        project.edit(file, right, wrong);
        let edited = project.read(file);
        assert_has(&project.fail("doctor --fix"), complaint);
        assert_eq!(project.read(file), edited);
        project.write(file, original);
    }
}

#[test]
fn a_files_own_variables_and_a_pre_stop_sleep_count() {
    let project = Folder::project("");
    project.edit(UNIT, "Restart=", "Environment=IGO_SHUTDOWN__TIMEOUT=1m\nRestart=");
    let pre_stop = "lifecycle: {preStop: {sleep: {seconds: 7}}}\n          envFrom:";
    project.edit(KUBERNETES, "envFrom:", pre_stop);
    let verdict = project.fail("doctor");
    assert_has(&verdict, "TimeoutStopSec allows 20s, and the kill time is 70s");
    assert_has(&verdict, "terminationGracePeriodSeconds allows 30s, and the kill time is 37s");
}

#[test]
fn a_unit_that_reloads_without_waiting_at_a_stop_gets_a_note_with_the_line_to_add() {
    let project = Folder::project("");
    assert!(!project.succeed("doctor").contains("ExecStop"));
    let unit = project.read(UNIT);
    let line = unit.lines().find(|line| line.starts_with("ExecStop=")).unwrap();
    project.edit(UNIT, line, "");
    assert_has(&project.succeed("doctor"), line);
}

#[test]
fn a_deployment_that_would_roll_out_a_crashing_release_gets_notes() {
    let project = Folder::project("");
    project.edit(KUBERNETES, "minReadySeconds: 15", "minReadySeconds: 0");
    project.edit(KUBERNETES, "progressDeadlineSeconds", "# progressDeadlineSeconds");
    let verdict = project.succeed("doctor --strict");
    assert_has(&verdict, "there is no minReadySeconds");
    assert_has(&verdict, "there is no progressDeadlineSeconds");
}

#[test]
fn the_kill_time_is_explained_by_the_delay_that_counts() {
    let project = Folder::project("");
    assert_has(&project.succeed("doctor"), "the kill time is 20s: delay + timeout + 5 s.");
    project.edit(PRODUCTION, "delay = \"5s\"", "delay = \"5s\"\nmax_delay = \"8s\"");
    assert_has(&project.fail("doctor"), "the kill time is 23s: max_delay + timeout + 5 s.");
}

#[test]
fn a_compose_file_that_takes_the_development_database_gets_a_note() {
    let project = Folder::project("--features db");
    project.write(".env", "DATABASE_URL=postgres://ann:hush@localhost/shop\n");
    assert!(!project.succeed("doctor --strict").contains("note"));
    project.edit("compose.yaml", " ${PRODUCTION_DATABASE_URL:-}", "");
    let verdict = project.succeed("doctor --strict");
    assert_has(&verdict, "Compose takes DATABASE_URL from .env");
    assert!(!verdict.contains("hush"), "{verdict}");
}

#[test]
fn an_empty_variable_leaves_the_value_from_the_settings_file() {
    let project = Folder::project("");
    project.edit(UNIT, "Restart=", "Environment=IGO_SHUTDOWN__DELAY= IGO_HTTP__PORT=\nRestart=");
    project.edit(KUBERNETES, "env:\n", "env:\n            - { name: IGO_HTTP__PORT, value: '' }\n");
    project.succeed("doctor");
}

#[test]
fn a_new_project_is_sound_throughout_and_follows_a_change_of_its_port() {
    for options in ["", "--features db,cache", "--no-default-features"] {
        let project = Folder::project(options);
        assert!(!project.succeed("doctor --strict").contains("note"));
        project.edit("igo.toml", "port = 3000", "port = 8080");
        project.succeed("doctor --fix --strict");
        assert_eq!(
            project.read(KUBERNETES).contains("containerPort: 8080"),
            !options.contains("no-default")
        );
    }
}

#[test]
fn paths_and_standard_input_are_judged_in_place_of_the_project() {
    let project = Folder::project("");
    project.write("other/app.yaml", project.read(KUBERNETES).replace("Seconds: 30", "Seconds: 9"));
    project.succeed("doctor --strict deploy compose.yaml");
    assert_has(&project.fail("doctor other"), "other/app.yaml:27");
    let piped = |words, code| {
        expect(
            project.command(words).stdin(File::open(project.path.join("other/app.yaml")).unwrap()),
            code,
        )
    };
    assert_has(&piped("doctor -", 1), "-:27: terminationGracePeriodSeconds allows 9s");
    assert_has(&piped("doctor --fix -", 1), "cannot change standard input");
    assert_has(&project.fail("doctor missing.yaml"), "missing.yaml");
    assert_has(&project.fail("doctor --strict README.md"), "no deployment file");

    project.write(".gitignore", "other\n");
    project.succeed("doctor --strict");
}

#[test]
fn a_malformed_huge_or_binary_file_is_named() {
    let project = Folder::project("");
    let mut laughs = String::from("apiVersion: v1\na0: &a0 [x]\n");
    for level in 1..30 {
        let below = level - 1;
        laughs += &format!("a{level}: &a{level} [*a{below}, *a{below}, *a{below}]\n");
    }
    for (file, bytes) in [
        ("k8s/a.yaml", b"apiVersion: [".to_vec()),
        ("k8s/a.yaml", laughs.into_bytes()),
        ("k8s/a.yaml", format!("apiVersion:\n{}", "- ".repeat(100_000)).into_bytes()),
        ("k8s/a.yaml", vec![0xff; 1000]),
        ("compose.b.yaml", vec![b' '; 50 << 20]),
        ("b.Dockerfile", b"FROM a\nNONSENSE\n".to_vec()),
        ("ecosystem.b.js", b"module.exports = { apps: [".to_vec()),
    ] {
        project.write(file, bytes);
        assert_has(&project.fail("doctor"), &format!("wrong        {file}:"));
        std::fs::remove_file(project.path.join(file)).unwrap();
    }
}
