//! One history of migrations, which this build and an earlier release take turns with.

use std::{fs, path::Path};

use igo_tests::Postgres;
use tempfile::TempDir;

use super::{
    CURRENT_SPECIMEN,
    history::{EarlierRelease, FIRST, SECOND},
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

fn migrate_in_turns(earlier: &EarlierRelease) {
    let old = &*earlier.specimen();
    let new = Path::new(CURRENT_SPECIMEN);
    let postgres = Postgres::start();
    let folder = TempDir::new().unwrap();
    let variables = [("DATABASE_URL", &*postgres.url()), ("IGO_DB__MAIN__MIGRATE_ON_START", ".")];
    for (program, name, sql) in [
        (old, "V1__größe-and more.sql", "\u{feff}create table runs (id int);\r\n"),
        (new, "V02__own.up.sql", "begin; insert into runs values (2); commit;"),
        (old, "V3__third.sql", "insert into runs values (3)"),
        (new, "V4__fourth.sql", "insert into runs values (4)"),
    ] {
        fs::write(folder.path().join(name), sql).unwrap();
        let mut app = start_specimen(program, folder.path(), &variables);
        app.wait_for("ready pid=");
        let log = app.stop();
        assert!(!log.contains("ERROR"), "{log}");
    }
    assert_eq!(postgres.sql("select id from runs order by id"), "2\n3\n4");
}
