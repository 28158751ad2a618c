//! The doctor's reading of Compose files, held against Compose's own.

use std::{env, fs, path::Path, process::Command};

use igo_tests::succeed;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::workshop::Workshop;

const CASES: [&[(&str, &str)]; 4] = [
    &[(
        "compose.yaml",
        "x-a: &a {PORT: 8080}\nx-b: &b {PORT: 1, IGO_ENV: production}\nx-app: &app {image: myapp, stop_signal: SIGINT}\n\
         services:\n  web: {<<: *app, environment: {<<: [*a, *b]}, stop_grace_period: 1m30s, ports: ['127.0.0.1:80:8080/tcp']}",
    )],
    &[
        (".env", "GRACE='45s'\nEMPTY=\nexport WEB=7000 # The port.\n"),
        (
            "compose.yaml",
            "services:\n  myapp:\n    image: myapp:${TAG-1}\n    stop_grace_period: ${GRACE:-1s}\n    \
             environment: ['PORT=${EMPTY:-${WEB}}']\n    ports: [{target: $WEB}, '${EMPTY-9}81:${WEB:+82}']",
        ),
    ],
    &[
        ("a.env", "PORT=1\n"),
        ("b.env", "PORT=\"6000\"\n"),
        (
            "docker-compose.yml",
            "services:\n  myapp: {image: myapp, env_file: a.env, stop_grace_period: 9s, stop_signal: SIGHUP, ports: ['1:1']}",
        ),
        (
            "docker-compose.override.yml",
            "services:\n  myapp: {env_file: [b.env], stop_grace_period: 2s, stop_signal: !reset null, ports: ['2:6000']}",
        ),
    ],
    &[
        (
            "common.yaml",
            "services:\n  base: {image: myapp, environment: {PORT: 5000}, stop_grace_period: 25s, ports: ['3:3']}",
        ),
        (
            "compose.yaml",
            "services:\n  myapp: {extends: {file: common.yaml, service: base}, environment: [IGO_ENV=production]}",
        ),
        ("compose.override.yaml", "services:\n  myapp: {ports: !override ['4:5000']}"),
    ],
];

/// The one service of the files in `folder`, as Compose resolves it in a shell with `variables`.
fn resolved_service(folder: &Path, variables: &[(&str, &str)]) -> Value {
    let mut compose = Command::new(env::var_os("COMPOSE").expect("use tests/run"));
    compose.args(["-p", "myapp", "config", "--format", "json"]).current_dir(folder);
    compose.env_clear().env("HOME", folder).envs(variables.iter().copied());
    let resolved: Value = serde_json::from_str(&succeed(&mut compose)).unwrap();
    resolved["services"].as_object().unwrap().values().next().unwrap().clone()
}

#[test]
#[ignore = "needs Compose: use tests/run --deploy"]
fn the_generated_file_takes_no_url_that_is_meant_for_development() {
    let workshop = Workshop::enter();
    let folder = TempDir::new().unwrap();
    fs::copy(workshop.project.join("compose.yaml"), folder.path().join("compose.yaml")).unwrap();
    let dotenv = "DATABASE_URL=postgres://localhost/dev\nREDIS_URL=redis://localhost\n";
    fs::write(folder.path().join(".env"), dotenv).unwrap();

    let url = "postgres://ann:pa$word@db/live";
    let service = resolved_service(folder.path(), &[("PRODUCTION_DATABASE_URL", url)]);
    // Compose prints a `$` as it would have to be written in a file.
    let expected =
        json!({ "IGO_ENV": "production", "DATABASE_URL": url.replace('$', "$$"), "REDIS_URL": "" });
    assert_eq!(service["environment"], expected);
}

#[test]
#[ignore = "needs Compose: use tests/run --deploy"]
fn the_doctor_reads_what_compose_reads() {
    let workshop = Workshop::enter();
    for files in CASES {
        let folder = TempDir::new_in(&workshop.project).unwrap();
        for (name, text) in files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let service = resolved_service(folder.path(), &[]);
        let grace =
            humantime::parse_duration(service["stop_grace_period"].as_str().unwrap()).unwrap();
        let ports = service["ports"].as_array().unwrap();
        let targets: Vec<_> = ports.iter().map(|port| &port["target"]).collect();
        let expected = json!({
            "grace_ms": grace.as_millis(),
            "stop_signal": service["stop_signal"],
            "target_ports": targets,
            "http_port": service["environment"]["PORT"].as_str().unwrap().parse::<u16>().unwrap(),
        });

        let output = workshop.igo("doctor --json").arg(folder.path()).output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        // A base file is read by itself first, and then with its override, as Compose reads it.
        let read = report["deployments"].as_array().unwrap().last().unwrap();
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(&read[key], value, "{key} of {files:?}");
        }
    }
}
