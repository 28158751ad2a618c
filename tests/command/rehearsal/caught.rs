//! Deploys that a rehearsal has to fail, each for its own reason.

use std::fs;

use igo_tests::assert_has;

use super::shop::{ADD_NOTE, ANNOUNCE, Report, Shop};

#[test]
#[ignore = "compiles two releases, and needs PostgreSQL: use tests/run --deploy"]
fn a_dropped_column_with_its_name_as_text_in_the_page() {
    let shop = Shop::with_jobs();
    shop.write("migrations/V2__odd.sql", r#"alter table notes rename text to "<b>&";"#);
    shop.replace("src/notes.rs", "id, text", r#"id, \"<b>&\" as text"#);
    shop.replace("src/notes.rs", "(text) values", r#"(\"<b>&\") values"#);
    shop.commit();
    shop.write(
        "migrations/V3__drop.sql",
        r#"alter table notes drop "<b>&", add text text default '';"#,
    );
    shop.git("checkout HEAD~ -- src/notes.rs");

    let report = shop.rehearse("--no-rollback --html page.html", ADD_NOTE);
    let said = report.assert_problems(&["new_errors", "breaks"]);
    assert_has(&said, &["The old release fails `POST /notes` after V3", r#"column "<b>&""#]);
    assert_has(&said, &["drop the old one in a later release", "V3__drop.sql, line 1"]);
    assert!(!said.contains("The new release"), "{said}");
    assert_eq!(report.by_phase("phase"), ["before", "migrating", "both", "after"]);

    let page = fs::read_to_string(shop.folder.join("page.html")).unwrap();
    assert_has(&page, &["<svg", "migrating", r#"class="error""#, "old release", "&lt;b&gt;&amp;"]);
    assert!(
        !page.contains("<b>&") && !page.contains("<script") && !page.contains("http"),
        "{page}"
    );
}

#[test]
#[ignore = "compiles two releases, and needs PostgreSQL: use tests/run --deploy"]
fn a_lock_that_is_held_through_a_long_scan() {
    let shop = Shop::with_jobs();
    shop.write("data.sql", "\u{feff}insert into notes (text) values ('slow');\r\n");
    shop.write(
        "migrations/V2__check.sql",
        "create function is_fine(text text) returns bool language sql
             as $$ select true from pg_sleep(case text when 'slow' then 6 else 0 end) $$;
         alter table notes add check (is_fine(text));",
    );
    let report = Report::of(&mut shop.drill("--json --no-rollback --data data.sql", ADD_NOTE));
    let said = report.assert_problems(&["stall", "blocks"]);
    assert_has(&said, &["in `migrating`", "holds a lock", "V2__check.sql, line 3", "not valid"]);
}

#[test]
#[ignore = "compiles two releases, and needs PostgreSQL: use tests/run --deploy"]
fn a_renamed_field_of_a_job() {
    let shop = Shop::with_jobs();
    shop.replace("src/jobs.rs", "pub note: i64", "#[serde(rename = \"id\")] pub note: i64");
    let said = shop.rehearse("", ANNOUNCE).assert_problems(&["job_failed"]);
    assert_has(&said, &["The old release fails the job 'announce'", "missing field `note`"]);
    assert_has(&said, &["The new release fails the job 'announce'", "missing field `id`"]);
}

#[test]
#[ignore = "compiles two releases, and needs PostgreSQL: use tests/run --deploy"]
fn a_renamed_job() {
    let shop = Shop::with_jobs();
    shop.replace("src/jobs.rs", r#""announce""#, r#""proclaim""#);
    let said = shop.rehearse("", ANNOUNCE).assert_problems(&["job_not_run"]);
    assert_has(&said, &["the job 'announce', and the new release does not run it"]);
    assert_has(&said, &["the job 'proclaim', and the old release does not run it"]);
}

#[test]
#[ignore = "compiles two releases, and needs PostgreSQL: use tests/run --deploy"]
fn a_setting_of_the_apps_own_that_the_old_release_refuses() {
    let shop = Shop::with_jobs();
    let reads_its_section = "igo_http::observe(app)?;
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Till { _size: u32 }
        app.settings::<Till>(\"till\")?;";
    shop.replace("src/lib.rs", "igo_http::observe(app)?;", reads_its_section);
    shop.replace("igo.toml", "[log]", "[till]\n_size = 1\n[log]");
    shop.commit();
    shop.replace("src/lib.rs", "_size: u32", "_size: u32, _colour: String");
    shop.replace("igo.toml", "_size = 1", "_size = 1\n_colour = 'red'");

    let report = shop.rehearse("", ADD_NOTE);
    assert_has(&report.assert_problems(&["settings_refused"]), &["till._colour", "igo.toml"]);
    assert_eq!(report.0["rounds"].as_array().unwrap().len(), 3, "the rollback has not gone on");
}

#[test]
#[ignore = "compiles two releases, and needs PostgreSQL: use tests/run --deploy"]
fn a_migration_that_fails_on_the_rows_of_the_old_release() {
    let shop = Shop::with_jobs();
    shop.write("migrations/V2__title.sql", "alter table notes add title text not null;");
    let output = shop.drill("--max-stall 1m", ADD_NOTE).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert_has(
        &text,
        &["answered", "before", "migrating", "V2__title.sql: line 1", "The drill failed."],
    );
    assert!(!text.contains("both"), "{text}");
}
