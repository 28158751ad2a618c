//! What a process says about a setting that is wrong, or that nothing reads.

use std::fs;

use igo_tests::{Process, assert_has};
use tempfile::TempDir;

use super::{command, log_of_a_run};
use crate::fixtures::Specimen;

#[test]
fn a_bad_setting_is_named_as_it_was_typed() {
    for variable in ["IGO_SHUTDOWN__TIMEOUT", "IGO_HTTP__PROT", "IGO_LOG__LEVEL", "PORT"] {
        let log = Specimen::spawn(&[(variable, "hush")]).expect_exit(1);
        assert!(log.contains(variable) && !log.contains("hush"), "{log}");
    }
}

#[test]
fn a_small_bare_number_as_a_duration_gets_a_warning_with_the_spelling_for_seconds() {
    let variables = [
        ("IGO_HTTP__IDLE_TIMEOUT", "120"),
        ("IGO_HTTP__HEAD_TIMEOUT", "30000"),
        ("IGO_HTTP__MAX_DETACHED", "30"),
        ("IGO_SHUTDOWN__DELAY", "0"),
    ];
    let specimen = Specimen::spawn(&variables);
    specimen.address();
    let log = specimen.log();
    let warnings: Vec<_> = log.lines().filter(|line| line.contains("WARN")).collect();
    assert_eq!(warnings.len(), 1, "{log}");
    assert_has(warnings[0], &["IGO_HTTP__IDLE_TIMEOUT", "120 milliseconds", "\"120s\""]);
}

#[test]
fn mistyped_names_are_warned_of_also_when_the_start_fails() {
    let mistakes = [("IGO_ENV", "prod"), ("IGO_HTTP_PORT", "1"), ("IGO_SHOP__SIZE", "1")];
    let warnings = ["no igo.prod.toml", "did you mean IGO_HTTP__PORT?"];
    let log = Specimen::start(&mistakes).stop();
    assert_has(&log, &[&warnings[..], &["shop.size (from IGO_SHOP__SIZE) has no effect"]].concat());
    let log = Specimen::spawn(&[&mistakes[..], &[("DATABASE_URL", "")]].concat()).expect_exit(1);
    assert_has(&log, &[&warnings[..], &["needs a URL"]].concat());
}

#[test]
fn a_setting_that_nothing_reads_points_to_the_command_that_knows_the_features() {
    let folder = TempDir::new().unwrap();
    let mut specimen = command(env!("CARGO_BIN_EXE_specimen"), &folder);
    let log = log_of_a_run(specimen.env("IGO_JOBS__CONCURRENCY", "1").env("IGO_MAIL__HOST", "a"));
    assert_has(&log, &["jobs.concurrency", "has no effect", "`igo config`", "mail.host"]);
}

#[test]
fn a_key_that_is_given_in_place_of_its_path_is_not_printed() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("key"), "-----BEGIN PRIVATE KEY-----\nhush\n").unwrap();
    let mut specimen = command(env!("CARGO_BIN_EXE_specimen"), &folder);
    let log = Process::spawn(specimen.env("IGO_HTTP__TLS__CERT_FILE", "key")).expect_exit(1);
    assert!(log.contains("expected the path of a PEM file") && !log.contains("hush"), "{log}");
}
