//! Deploys that have to pass, and what a rehearsal leaves behind.

use std::fs;

use igo_tests::{Postgres, Process, Signal, assert_has, eventually, succeed};

use super::shop::{ADD_NOTE, ANNOUNCE, Report, Shop};

/// The processes that have `mark` in their environment, which all descendants of a drill inherit.
fn processes_with(mark: &str) -> Vec<String> {
    let has_mark = |process: &fs::DirEntry| {
        let environment = fs::read(process.path().join("environ")).unwrap_or_default();
        String::from_utf8_lossy(&environment).contains(mark)
    };
    let marked = fs::read_dir("/proc").unwrap().flatten().filter(has_mark);
    marked.filter_map(|process| fs::read_to_string(process.path().join("comm")).ok()).collect()
}

#[test]
#[ignore = "compiles two releases, and needs PostgreSQL: use tests/run --deploy"]
fn a_sound_deploy_passes_and_touches_neither_git_nor_a_real_database() {
    let shop = Shop::with_jobs();
    let real = Postgres::start();
    shop.write("migrations/V2__title.sql", "alter table notes add title text;");
    shop.replace("src/web/mod.rs", "Hello from", "Greetings from");
    let state_of_git = || {
        ["status --porcelain", "worktree list", "for-each-ref", "count-objects", "ls-files --stage"]
            .map(|words| shop.git(words))
    };
    let before = state_of_git();

    let mut drill = shop.drill("--json --max-stall 1m --http2", ANNOUNCE);
    let report = Report::of(drill.env("DATABASE_URL", real.url()).env("SOUND_DEPLOY", "1"));
    report.assert_problems(&[]);
    assert_eq!(report.by_phase("phase"), ["before", "migrating", "both", "after", "rollback"]);
    assert!(report.by_phase("answered").iter().all(|answered| **answered != 0));
    let has_jobs_left: Vec<_> =
        report.by_phase("jobs_left").iter().map(|left| **left != 0).collect();
    assert_eq!(has_jobs_left, [false, false, false, true, true]);

    assert_eq!(state_of_git(), before);
    assert_eq!(real.sql("select count(*) from pg_class where oid >= 16384"), "0");
    assert_eq!(processes_with("SOUND_DEPLOY="), [""; 0]);
}

#[test]
#[ignore = "compiles four releases, and needs PostgreSQL: use tests/run --deploy"]
fn a_rename_over_three_releases_passes() {
    let shop = Shop::with_jobs();
    let release = |file: &str, sql: &str, edits: &[(&str, &str)]| {
        shop.write(&format!("migrations/{file}"), sql);
        for (old, new) in edits {
            shop.replace("src/notes.rs", old, new);
        }
        shop.rehearse("", ADD_NOTE).assert_problems(&[]);
        shop.commit();
    };
    let writes_both = [
        ("(text) values ($1)", "(text, body) values ($1, $1)"),
        ("id, text", "id, coalesce(body, text) as text"),
    ];
    release(
        "V2__add.sql",
        "alter table notes add body text, alter text drop not null;",
        &writes_both,
    );
    let uses_only_the_new =
        [("(text, body) values ($1, $1)", "(body) values ($1)"), ("coalesce(body, text)", "body")];
    release("V3__fill.sql", "update notes set body = text where body is null;", &uses_only_the_new);
    release("V4__drop.sql", "-- igo: allow breaks\nalter table notes drop text;", &[]);
}

#[test]
#[ignore = "compiles two releases, and needs PostgreSQL: use tests/run --deploy"]
fn ctrl_c_leaves_no_process() {
    let shop = Shop::with_jobs();
    // A process has a time limit for getting ready, and a build has none. So this builds ahead.
    shop.write("data.sql", "nonsense");
    let output = shop.drill("--data data.sql", ADD_NOTE).output().unwrap();
    assert_has(&String::from_utf8_lossy(&output.stderr), &["cannot load data.sql", "syntax error"]);

    shop.write("migrations/V2__slow.sql", "select pg_sleep(600);");
    let mut drill = Process::spawn(shop.drill("", ADD_NOTE).env("INTERRUPTED_DEPLOY", "1"));
    eventually("the old release serves, and the migration runs", || {
        let running = processes_with("INTERRUPTED_DEPLOY=");
        ["shop\n", "migrate\n"].iter().all(|name| running.contains(&(*name).to_owned()))
    });
    drill.signal_group(Signal::INT);
    assert!(!drill.exit().success());
    eventually("all have gone", || processes_with("INTERRUPTED_DEPLOY=").is_empty());
}

#[test]
#[ignore = "installs igo: use tests/run --deploy"]
fn bad_options_are_refused_before_anything_is_built() {
    let shop = Shop::with_jobs();
    succeed(&mut shop.igo("doctor"));
    for (options, code, complaint) in [
        ("--from nowhere", 1, r#"git knows no commit "nowhere""#),
        ("--from=--all", 1, r#"git knows no commit "--all""#),
        ("--from HEAD --data missing.sql", 1, "cannot read missing.sql"),
        ("--from HEAD --html missing/page.html", 1, "--html needs a folder that exists"),
        ("--from HEAD --reload", 2, "cannot be used with"),
        ("--no-rollback", 2, "--from <REV>"),
    ] {
        let refusal = Process::spawn(&mut shop.igo(&format!("drill {options}"))).expect_exit(code);
        assert_has(&refusal, &[complaint]);
        assert!(!refusal.contains("Building"), "{refusal}");
    }
}
