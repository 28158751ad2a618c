//! igo-db's URLs and TLS, against PostgreSQL.

use std::{fs, net::SocketAddr};

use igo_core::{Event, Layer};
use igo_db::Db;
use igo_tests::{Postgres, assert_has, free_address};

use crate::fixtures::{Embedded, settings};

/// Whether the session is encrypted, or why there is none.
fn connect(url: &str) -> Result<bool, String> {
    let config = settings().set("db.main.url", url);
    let app = Embedded::try_start(config, async |app| Db::open(app, "main").await);
    let app = app.map_err(|error| error.to_string())?;
    let ssl = "select ssl from pg_stat_ssl where pid = pg_backend_pid()";
    Ok(app.run(app.state.query_one(ssl, &[])).unwrap().get(0))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_sslmode_means_what_it_does_in_libpq() {
    let postgres = Postgres::start_with_tls();
    let folder = postgres.folder().display().to_string();
    for (host, query, encrypted) in [
        ("127.0.0.1", "", Some(true)),
        ("127.0.0.1", "sslmode=disable", Some(false)),
        ("127.0.0.1", "sslmode=allow", Some(false)),
        ("127.0.0.1", "sslmode=prefer", Some(true)),
        ("127.0.0.1", "sslmode=require", Some(true)),
        ("127.0.0.1", "sslmode=require&sslrootcert=~/other-ca.crt", None),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=~/ca.crt", Some(true)),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=~/other-ca.crt", None),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=~/ca.crt", None),
        ("localhost", "sslmode=verify-full&sslrootcert=~/ca.crt", Some(true)),
        ("localhost", "sslmode=verify-full&sslrootcert=system", None),
        ("localhost", "sslmode=verify-full&sslrootcert=~/missing.crt", None),
    ] {
        let url = postgres.url().replace("127.0.0.1", host);
        let outcome = connect(&format!("{url}?{}", query.replace('~', &folder)));
        assert_eq!(outcome.clone().ok(), encrypted, "{host} {query}: {outcome:?}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn urls_are_read_as_psql_reads_them_and_a_mode_that_demands_tls_never_falls_back() {
    let postgres = Postgres::start();
    let (folder, port) = (postgres.folder().to_str().unwrap(), postgres.address.port());
    for url in [
        postgres.url(),
        postgres.url().replace("postgres://", "postgresql://") + "?application_name=a%20b",
        format!("postgres:///postgres?host={folder}&port={port}&user=igo"),
        format!("postgres://igo@{}:{port}/postgres", folder.replace('/', "%2F")),
    ] {
        assert_eq!(connect(&url), Ok(false), "{url}");
    }
    let demanding = format!("{}?sslmode=require", postgres.url());
    assert_has(&connect(&demanding).unwrap_err(), &["does not support TLS"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_failed_start_gives_the_true_cause_and_no_password() {
    let postgres = Postgres::start();
    for (url, cause) in [
        (String::new(), "DATABASE_URL"),
        (postgres.url().replace(Postgres::PASSWORD, "hush"), "password authentication failed"),
        (postgres.url() + "x", "\"postgresx\" does not exist"),
        (format!("postgres://igo:hush@{}/postgres", free_address()), "refused"),
        ("postgres://igo:hush@hush@127.0.0.1/postgres".into(), "percent-encode"),
    ] {
        let error = connect(&url).unwrap_err();
        assert!(error.contains(cause) && !error.contains("hush"), "{error}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn named_databases_close_after_the_hook() {
    let postgres = Postgres::start();
    let config = settings().set("db.main.url", postgres.url()).set("db.audit.url", postgres.url());
    let app = Embedded::try_start(config, async |app| {
        let both = [Db::open(app, "main").await?, Db::open(app, "audit").await?];
        app.on_shutdown(both, async |[main, audit]| {
            tokio::try_join!(main.execute("select 1", &[]), audit.execute("select 1", &[]))?;
            Ok(())
        });
        Ok(())
    });
    let report = app.unwrap().report();
    let closed = |(_, event): &&_| matches!(event, Event::Closed { layer: Layer::Database, .. });
    assert_eq!((report.exit_code, report.events.iter().filter(closed).count()), (0, 2));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn what_psql_takes_is_taken() {
    let primary = Postgres::start_with_tls();
    let passfile = primary.folder().join("pgpass");
    let port = primary.address.port();
    let lines =
        format!("\u{feff}# Both.\r\nother:*:*:*:wrong\r\n127.0.0.1:{port}:*:igo:hu/sh@\\:%\r\n");
    fs::write(&passfile, lines).unwrap();
    let without_password = primary.url().replace(&format!(":{}", Postgres::PASSWORD), "");
    assert_eq!(connect(&format!("{without_password}?passfile={}", passfile.display())), Ok(true));
    for query in
        ["sslsni=0&sslmode=require", "client_encoding=LATIN1", "target_session_attrs=primary"]
    {
        assert_eq!(connect(&format!("{}?{query}", primary.url())), Ok(true), "{query}");
    }
    let direct = connect(&format!("{}?sslnegotiation=direct", primary.url())).unwrap_err();
    assert_has(&direct, &["sslnegotiation=direct needs sslmode=require"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn of_several_hosts_the_one_in_the_wanted_role_is_taken_and_every_cause_is_shown() {
    let primary = Postgres::start();
    let standby = primary.standby();
    let url = |first: &Postgres, second: SocketAddr| {
        first.url().replace(&first.address.to_string(), &format!("{},{second}", first.address))
    };
    let reaches = |url: String| {
        let app = Embedded::try_start(settings().set("db.main.url", url), async |app| {
            Db::open(app, "main").await
        })
        .unwrap();
        app.run(app.state.query_one("select inet_server_port()", &[])).unwrap().get::<_, i32>(0)
            as u16
    };
    for (first, second, roles) in [
        (&standby, &primary, ["primary", "read-write"].as_slice()),
        (&primary, &standby, &["standby", "read-only", "prefer-standby"]),
    ] {
        for role in roles {
            let url = format!("{}?target_session_attrs={role}", url(first, second.address));
            assert_eq!(reaches(url), second.address.port(), "{role}");
        }
    }
    let one_is_dead = url(&primary, free_address());
    assert_eq!(
        reaches(format!("{one_is_dead}?target_session_attrs=prefer-standby")),
        primary.address.port()
    );
    assert_has(
        &connect(&format!("{one_is_dead}x")).unwrap_err(),
        &["\"postgresx\" does not exist", "refused"],
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_mistyped_url_puts_its_password_in_the_error() {
    let postgres = Postgres::start();
    for form in [
        "postgres://igo;hush@HOST/postgres",
        "postgres://igo%3Ahush@HOST/postgres",
        "postgres://hush@HOST/postgres?host=FOLDER",
        "postgres://igo:hush%40HOST/postgres",
        "postgres://igo:hush:HOST/postgres",
        "postgres://igo:hush/postgres",
        "postgres://igo@HOST/postgres&password=hush",
        "postgres://igo@HOST/postgres;pwd=hush?host=FOLDER",
        "postgres://HOST/postgres?user=igo;password=hush",
        "postgres://HOST/postgres?password=a&hush=b",
        "postgres://HOST?password=a@hush",
        "postgres://HOST?user=igo&password=a@hush",
        "postgres://igo@HOST/postgres?sslmode=disable?password=hush",
        "postgres:/igo:hush@HOST/postgres",
        "host=HOST password=hush",
    ] {
        let url = form.replace("HOST", &postgres.address.to_string());
        let error =
            connect(&url.replace("FOLDER", postgres.folder().to_str().unwrap())).unwrap_err();
        assert!(!error.contains("hush"), "{form}: {error}");
    }
}
