//! Migrations through `Db::migrate`.

use std::fs;

use futures_util::future::join_all;
use igo_core::Config;
use igo_db::Db;
use igo_tests::{Postgres, assert_has};

use crate::fixtures::{Embedded, settings};

fn open(postgres: &Postgres, config: Config) -> Embedded<Db> {
    let config = config.set("db.main.url", postgres.url());
    Embedded::try_start(config, async |app| Db::open(app, "main").await).unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn instances_that_migrate_at_once_take_turns_and_an_edited_migration_is_refused() {
    let (postgres, folder) = (Postgres::start(), tempfile::tempdir().unwrap());
    let write = |name, sql| fs::write(folder.path().join(name), sql).unwrap();
    write("V1__make.sql", "select pg_sleep(0.2);\ncreate table made (id int);\n");
    write("V2__fill.sql", "insert into made values (1);");
    let (first, second) = (open(&postgres, settings()), open(&postgres, settings()));
    let both = first.run(join_all([&first, &second].map(|app| app.state.migrate(&folder))));
    let applied: Vec<_> = both.into_iter().flat_map(Result::unwrap).collect();
    assert_eq!(applied, ["V1__make", "V2__fill"]);
    assert_eq!(postgres.sql("table made"), "1");

    let migrate = || first.run(first.state.migrate(&folder)).map_err(|error| format!("{error:#}"));
    write("V1__make.sql", "\u{feff}select pg_sleep(0.2);\r\ncreate table made (id int);\r\n");
    assert_eq!(migrate(), Ok(Vec::new()));
    write("V2__fill.sql", "insert into made values (2);");
    assert_has(&migrate().unwrap_err(), &["V2__fill"]);
    write("3_misnamed.sql", "");
    assert_has(&migrate().unwrap_err(), &["3_misnamed.sql must be named like"]);
}
