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
