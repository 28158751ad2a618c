//! One history of migrations, which this build and an earlier release take turns with.

use std::{fs, path::Path};

use igo_tests::Postgres;
use tempfile::TempDir;

use super::{
    CURRENT_SPECIMEN,
    history::{EARLIER_RELEASES, EarlierRelease, FIRST, SECOND},
    start_specimen,
};

#[test]
#[ignore = "builds the first release: use tests/run --deploy"]
fn the_history_is_shared_with_the_first_release() {
    migrate_in_turns(&FIRST);
}

#[test]
#[ignore = "builds the second release: use tests/run --deploy"]
fn the_history_is_shared_with_the_second_release() {
    migrate_in_turns(&SECOND);
}

/// Files that lean on how those releases treated `BEGIN` and `COMMIT`.
const WITH_COMMITS: [(&str, &str); 4] = [
    ("V1__outer.sql", "begin;\ncreate type mood as enum ('calm');\ncommit;"),
    (
        "V2__label.sql",
        "alter type mood add value 'glad';\ncommit;\n\
         create table days (id int, mood mood default 'glad');",
    ),
    (
        "V3__two_blocks.sql",
        "begin; insert into days values (1); commit;\nbegin; insert into days values (2); end;",
    ),
    (
        "V4__local.sql",
        "create schema other;\nbegin; set local search_path = other; create table a (); commit;\n\
         create table b ();",
    ),
];

#[test]
#[ignore = "builds the earlier releases: use tests/run --deploy"]
fn a_folder_with_commits_gives_the_database_that_the_earlier_releases_gave() {
    let folder = TempDir::new().unwrap();
    for (name, sql) in WITH_COMMITS {
        fs::write(folder.path().join(name), sql).unwrap();
    }
    let outcome = |program: &Path| {
        let postgres = Postgres::start();
        migrate(program, folder.path(), &postgres);
        let relations = "select oid::regclass::text from pg_class \
                         where oid >= 16384 and relkind in ('r', 'i') \
                         and relnamespace <> 'pg_toast'::regnamespace order by 1";
        let history = "select version, name, checksum from refinery_schema_history order by 1";
        [relations, history, "table days"].map(|query| postgres.sql(query))
    };
    let now = outcome(Path::new(CURRENT_SPECIMEN));
    assert_eq!(now[2], "1|glad\n2|glad");
    for earlier in EARLIER_RELEASES {
        assert_eq!(outcome(&earlier.specimen()), now, "{}", earlier.commit);
    }
}

#[test]
#[ignore = "builds the earlier releases: use tests/run --deploy"]
fn a_history_with_a_file_whose_down_section_has_run_stays_valid() {
    for earlier in EARLIER_RELEASES {
        let postgres = Postgres::start();
        let folder = TempDir::new().unwrap();
        let dbmate = "-- migrate:up\ncreate table lost ();\n-- migrate:down\ndrop table lost;";
        fs::write(folder.path().join("V1__dbmate.sql"), dbmate).unwrap();
        migrate(&earlier.specimen(), folder.path(), &postgres);

        fs::write(folder.path().join("V2__again.sql"), dbmate).unwrap();
        migrate(Path::new(CURRENT_SPECIMEN), folder.path(), &postgres);
        assert_eq!(postgres.sql("select count(*) from lost"), "0");
        // The earlier release starts after a rollback.
        migrate(&earlier.specimen(), folder.path(), &postgres);
    }
}

fn migrate_in_turns(earlier: &EarlierRelease) {
    let old = &*earlier.specimen();
    let new = Path::new(CURRENT_SPECIMEN);
    let postgres = Postgres::start();
    let folder = TempDir::new().unwrap();
    for (program, name, sql) in [
        (old, "V1__größe-and more.sql", "\u{feff}create table runs (id int);\r\n"),
        (new, "V02__own.up.sql", "begin; insert into runs values (2); commit;"),
        (old, "V3__third.sql", "insert into runs values (3)"),
        (new, "V4__fourth.sql", "insert into runs values (4)"),
    ] {
        fs::write(folder.path().join(name), sql).unwrap();
        migrate(program, folder.path(), &postgres);
    }
    assert_eq!(postgres.sql("select id from runs order by id"), "2\n3\n4");
}

/// Starts and stops a specimen that applies `folder`.
fn migrate(specimen: &Path, folder: &Path, postgres: &Postgres) {
    let variables = [("DATABASE_URL", &*postgres.url()), ("IGO_DB__MAIN__MIGRATE_ON_START", ".")];
    let mut app = start_specimen(specimen, folder, &variables);
    app.wait_for("ready pid=");
    let log = app.stop();
    assert!(!log.contains("ERROR"), "{log}");
}
