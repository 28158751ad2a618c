//! `igo config`.

use crate::folder::{Folder, assert_has, expect};

#[test]
fn each_setting_is_shown_with_its_origin_and_no_secret() {
    let mut project = Folder::project("--features db");
    project.path.push("src/bin");
    let mut config = project.command("config --env production");
    config.env("DATABASE_URL", "postgres://ann:hush@db/shop").env("IGO_MAIL__TOKEN", "hush");
    let shown = expect(&mut config, 0);
    let rows: Vec<Vec<_>> = shown.lines().map(|row| row.split_whitespace().collect()).collect();
    for row in [
        ["shutdown.delay", "5s", "igo.production.toml"],
        ["shutdown.timeout", "10s", "igo.toml"],
        ["shutdown.reserve", "2s", "default"],
        ["db.main.max_size", "10", "default"],
        ["db.main.url", "postgres://***@db/***", "DATABASE_URL"],
        ["mail.token", "***", "IGO_MAIL__TOKEN"],
    ] {
        assert!(rows.contains(&row.to_vec()), "no {row:?} in:\n{shown}");
    }
    assert!(!shown.contains("hush"), "{shown}");
}

#[test]
fn a_broken_file_is_named_and_its_text_is_not_repeated() {
    let project = Folder::project("");
    project.write("igo.toml", "[db.main]\nurl = \"postgres://ann:hush@db\n");
    let complaint = project.fail("config");
    assert_has(&complaint, "igo.toml");
    assert!(!complaint.contains("hush"), "{complaint}");
}

#[test]
fn a_key_or_a_value_that_the_app_would_refuse_is_refused() {
    let project = Folder::project("--features db");
    // The doctor judges what is deployed, where this file would overrule `log.format`.
    let production = project.read("igo.production.toml");
    project.write("igo.production.toml", production.replace("format = ", "# format = "));
    for (line, refusal) in [
        ("http.hots = 'a'", "http.hots (from"),
        ("http.port = 70000", "from 0 to 65535"),
        ("http.live_path = 5", "http.live_path (from"),
        ("http.access_log = 'maybe'", "true or false"),
        ("db.main.query_timeout = 'soon'", "a duration"),
        ("log.level = 'loud'", "expected a level"),
        ("log.format = 'xml'", "one of text, json"),
    ] {
        project.write("igo.toml", line);
        assert_has(&project.fail("config"), refusal);
        assert_has(&project.fail("doctor"), refusal);
    }
    // The app has no cache, so it only warns of that section.
    project.write("igo.toml", "cache.main.size = 1\nmail.anything = 1");
    project.succeed("config");
}

#[test]
fn whatever_a_file_variable_holds_or_names_is_masked() {
    let project = Folder::project("");
    project.write("mounted", "/hush");
    let mut config = project.command("config");
    config.env("IGO_HTTP__LIVE_PATH_FILE", "mounted").env("IGO_CARRIER__LOGIN_FILE", "hush");
    let shown = expect(&mut config, 0);
    assert_has(&shown, "IGO_HTTP__LIVE_PATH_FILE");
    assert!(!shown.contains("hush"), "{shown}");
}
