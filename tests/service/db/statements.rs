//! igo-db's statements: their errors, their types, and a schema that changes under them.

use std::{error::Error as StdError, fmt::Debug, time::SystemTime};

use bytes::BytesMut;
use igo_db::{
    Db, Error, Executor, Violation,
    tokio_postgres::types::{FromSqlOwned, IsNull, ToSql, Type, to_sql_checked},
};
use igo_tests::{Postgres, Wire, assert_has};

use crate::fixtures::{Embedded, Specimen, settings};

/// With one connection, so that every statement meets the same cache.
fn open(postgres: &Postgres, statement_cache: u16) -> Embedded<Db> {
    let config = settings().set("db.main.url", postgres.url()).set("db.main.max_size", 1);
    let config = config.set("db.main.statement_cache", statement_cache);
    Embedded::try_start(config, async |app| Db::open(app, "main").await).unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_large_result_with_a_type_that_is_new_to_the_connection_arrives() {
    let postgres = Postgres::start();
    postgres.sql("create table t as select 'a' as m from generate_series(1, 50000)");
    for (round, cache) in [256, 0].into_iter().enumerate() {
        let app = open(&postgres, cache);
        for (step, in_transaction) in [true, true, false].into_iter().enumerate() {
            let kind = format!("mood_{round}_{step}");
            postgres.sql(&format!(
                "create type {kind} as enum ('a'); alter table t alter m type {kind} using 'a'"
            ));
            let rows = app.run(async {
                match in_transaction {
                    true => app.state.transaction().await?.query("table t", &[]).await,
                    false => app.state.query("table t", &[]).await,
                }
            });
            assert_eq!(rows.unwrap().len(), 50_000);
        }
    }
}

/// A value of any enum.
#[derive(Debug)]
struct Label(&'static str);

impl ToSql for Label {
    fn to_sql(
        &self,
        _: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn StdError + Sync + Send>> {
        self.0.to_sql(&Type::TEXT, out)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_survives_the_type_of_its_parameter_being_made_again() {
    let postgres = Postgres::start();
    let (app, insert) = (open(&postgres, 256), "insert into t values ($1)");
    for in_transaction in [false, false, true, true] {
        postgres.sql("drop table if exists t; drop type if exists mood");
        postgres.sql("create type mood as enum ('a'); create table t (m mood)");
        let inserted = app.run(async {
            match in_transaction {
                true => app.state.transaction().await?.execute(insert, &[&Label("a")]).await,
                false => app.state.execute(insert, &[&Label("a")]).await,
            }
        });
        assert_eq!(inserted.unwrap(), 1);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_that_has_begun_to_run_is_never_run_again() {
    let postgres = Postgres::start();
    postgres.sql("create sequence runs");
    let app = open(&postgres, 256);
    // This fails as a stale statement does, with an undefined function, but only while it runs.
    let run = |name: &str| {
        app.run(app.state.query("select nextval('runs'), $1::text::regproc::text", &[&name]))
    };
    run("now").unwrap();
    run("no_such_function").unwrap_err();
    assert_eq!(postgres.sql("select last_value from runs"), "2");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_error_names_its_constraint_on_a_db_or_in_a_transaction() {
    async fn add(mut db: impl Executor, id: i32, parent: i32) -> Error {
        db.query_one("insert into t values ($1, $2)", &[&id, &parent]).await.unwrap_err()
    }

    let postgres = Postgres::start();
    postgres.sql(
        "create table t (id int primary key, parent int references t); insert into t values (1)",
    );
    let app = open(&postgres, 256);
    let twice = app.run(add(&app.state, 1, 1));
    let orphan = app.run(async { add(&mut app.state.transaction().await.unwrap(), 2, 3).await });
    assert_eq!(twice.violation(), Some(Violation::Unique("t_pkey")));
    assert_eq!(orphan.violation(), Some(Violation::ForeignKey("t_parent_fkey")));
    assert!(matches!([twice, orphan], [Error::Postgres(_), Error::Postgres(_)]));
    assert_eq!(app.run(app.state.query("select 1 / 0", &[])).unwrap_err().violation(), None);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_log_has_the_source_line_of_a_failed_statement() {
    const LINE: &str = "a statement on Db 'main' failed at tests/src/bin/specimen/routes.rs:";
    let postgres = Postgres::start();
    let specimen = Specimen::start(&[("DATABASE_URL", &postgres.url()), ("RUST_LOG", "igo=debug")]);
    let insert = || Wire::connect(specimen.address()).ask("POST /db/insert?id=1").status;
    assert_eq!(insert(), 500);
    postgres.sql("create table rows (id bigint primary key); insert into rows values (1)");
    assert_eq!(insert(), 500);

    assert_has(&specimen.wait_for(LINE), &["\"rows\" does not exist"]);
    assert_has(&specimen.wait_for_nth(LINE, 1), &["duplicate key"]);
    let log = specimen.log();
    let lines: Vec<_> = log.lines().filter(|line| line.contains(LINE)).collect();
    assert!(lines[0].contains(" WARN ") && lines[1].contains("DEBUG "), "{lines:?}");
}

/// The manual gives one line for each of these.
#[test]
#[ignore = "needs PostgreSQL"]
fn the_usual_column_types_go_there_and_back() {
    fn check<T: ToSql + FromSqlOwned + PartialEq + Debug + Sync>(
        app: &Embedded<Db>,
        kind: &str,
        value: T,
    ) {
        let row = app.run(app.state.query_one(&format!("select $1::{kind}"), &[&value])).unwrap();
        assert_eq!(row.get::<_, T>(0), value);
    }

    let postgres = Postgres::start();
    let app = open(&postgres, 256);
    check(&app, "uuid", uuid::Uuid::from_u128(7));
    check(&app, "jsonb", serde_json::json!({ "a": [1] }));
    check(&app, "numeric", rust_decimal::Decimal::new(1999, 2));
    check(&app, "timestamptz", SystemTime::UNIX_EPOCH);
    check(&app, "timestamptz", chrono::DateTime::UNIX_EPOCH);
    check(&app, "timestamptz", time::OffsetDateTime::UNIX_EPOCH);
    check(&app, "timestamptz", jiff::Timestamp::UNIX_EPOCH);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_most_detailed_log_shows_no_parameter() {
    let postgres = Postgres::start();
    postgres.sql("create table rows (id bigint)");
    let mut specimen =
        Specimen::start(&[("DATABASE_URL", &postgres.url()), ("IGO_LOG__LEVEL", "trace")]);
    assert_eq!(
        Wire::connect(specimen.address()).ask("POST /db/insert?id=987654321987").status,
        200
    );
    let log = specimen.stop();
    assert_has(&log, &["TRACE tokio_postgres::connection"]);
    assert!(!log.contains("987654321987"), "{log}");
}
