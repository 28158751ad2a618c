//! The private servers of `igo run` and `igo exec`.

use std::{
    fs::{self, File},
    net::SocketAddr,
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::MutexGuard,
};

use igo_tests::{
    Postgres, Process, Reply, Signal, Wire, assert_has, eventually, get, post, succeed,
};

use crate::workshop::Workshop;

/// With `db` and `cache` built, and no data yet.
pub(crate) fn fresh() -> MutexGuard<'static, Workshop> {
    let workshop = Workshop::enter();
    workshop.build("--all-features");
    if workshop.project.join(".igo").exists() {
        wait_until_servers_have_gone(&workshop);
        fs::remove_dir_all(workshop.project.join(".igo")).unwrap();
    }
    workshop
}

/// A keeper and its server hold this lock for as long as either lives.
fn wait_until_servers_have_gone(workshop: &Workshop) {
    for server in ["postgres", "redis"] {
        if let Ok(lock) = File::open(workshop.project.join(format!(".igo/{server}/keeper.lock"))) {
            eventually("the server has gone", || lock.try_lock().is_ok());
        }
    }
}

fn run(workshop: &Workshop, variables: &[(&str, &str)]) -> (Process, SocketAddr) {
    let app = Process::spawn(workshop.igo("run --all-features").envs(variables.iter().copied()));
    let address = app.address_after("listening on http://");
    (app, address)
}

fn add_note(address: SocketAddr) {
    assert_eq!(post(address, "/notes", r#"{"text":"it's kept"}"#).status, 201);
}

#[test]
#[ignore = "compiles a project, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn the_first_run_needs_no_set_up_and_a_script_shares_its_servers() {
    let workshop = fresh();
    let (mut app, address) = run(&workshop, &[("IGO_SHUTDOWN__DELAY", "2s")]);
    let sockets = app.wait_for("postgres:///postgres?user=igo&host=");
    let url = format!("postgres:///postgres?user=igo&host={sockets}");
    assert_eq!(succeed(workshop.command("psql", "-XAtc").args(["select user", &url])), "igo\n");
    let for_sqlx: igo_db::sqlx::postgres::PgConnectOptions = url.parse().unwrap();
    assert_eq!((for_sqlx.get_username(), for_sqlx.get_socket()), ("igo", Some(&(&sockets).into())));
    let private = Path::new(&sockets).parent().unwrap();
    assert_eq!(private.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    add_note(address);
    assert_eq!(get(address, "/stats/cached").body, get(address, "/stats/cached").body);

    assert_has(&succeed(&mut workshop.igo("exec --all-features stats")), &["Stats {"]);
    assert_eq!(succeed(workshop.igo("db -XAtc").arg("select text from notes")), "it's kept\n");
    assert_has(&Process::spawn(&mut workshop.igo("db reset")).expect_exit(1), &["is in use"]);
    add_note(address);

    app.signal_group(Signal::INT);
    assert_has(&app.expect_exit(0), &["a local PostgreSQL", "db_main is closed"]);
    wait_until_servers_have_gone(&workshop);
    assert!(!private.exists());
}

#[test]
#[ignore = "compiles a project, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn the_servers_stop_after_a_killed_app_and_keep_its_data() {
    let workshop = fresh();
    let migrated = succeed(&mut workshop.igo("exec --all-features migrate"));
    assert_has(&migrated, &["(1 applied)"]);
    let (mut app, address) = run(&workshop, &[]);
    let url = app.wait_for("with its data in .igo/postgres: ");
    add_note(address);
    app.signal_group(Signal::KILL);
    app.exit();
    wait_until_servers_have_gone(&workshop);

    // The URL is the same in every run, so it can be written down.
    let (mut app, address) = run(&workshop, &[("DATABASE_URL", &url)]);
    assert_has(&get(address, "/notes").body, &["it's kept"]);
    let cached = get(address, "/stats/cached").body;
    app.stop();

    succeed(&mut workshop.igo("db reset"));
    let (mut app, address) = run(&workshop, &[]);
    assert_eq!(get(address, "/notes").body, "[]");
    assert_ne!(get(address, "/stats/cached").body, cached);
    app.stop();
}

#[test]
#[ignore = "compiles a project, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn the_templates_errors_are_json_with_the_fitting_status() {
    let workshop = fresh();
    let mut postgres = Postgres::start();
    succeed(workshop.igo("exec --all-features migrate").env("DATABASE_URL", postgres.url()));
    postgres.sql("create unique index on notes (text)");
    let variables = [("DATABASE_URL", &*postgres.url()), ("IGO_DB__MAIN__ACQUIRE_TIMEOUT", "2s")];
    let (_app, address) = run(&workshop, &variables);
    let check = |reply: Reply, status, code| {
        let body: serde_json::Value = serde_json::from_str(&reply.body).unwrap();
        assert_eq!((reply.status, body["code"].as_str()), (status, Some(code)));
    };
    add_note(address);
    check(get(address, "/notes/2"), 404, "NOT_FOUND");
    check(post(address, "/notes", r#"{"text":"it's kept"}"#), 409, "CONFLICT");
    check(post(address, "/notes", r#"{"text":1}"#), 422, "UNPROCESSABLE_ENTITY");
    check(post(address, "/notes", r#"{"text":"#), 400, "BAD_REQUEST");
    check(get(address, "/notes/two"), 400, "BAD_REQUEST");
    check(get(address, "/nowhere"), 404, "NOT_FOUND");
    check(Wire::connect(address).ask("POST /notes"), 415, "UNSUPPORTED_MEDIA_TYPE");
    check(post(address, "/notes", &" ".repeat((2 << 20) + 1)), 413, "PAYLOAD_TOO_LARGE");
    check(Wire::connect(address).ask("PUT /notes"), 405, "METHOD_NOT_ALLOWED");
    postgres.sql("drop table notes");
    check(get(address, "/notes"), 500, "INTERNAL_SERVER_ERROR");
    postgres.crash(|| {
        // A request that is sent as the connection breaks gets a 500.
        eventually("the pool has noticed", || get(address, "/notes").status != 500);
        check(get(address, "/notes"), 503, "SERVICE_UNAVAILABLE");
    });
}

#[test]
#[ignore = "compiles a project, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn the_development_database_is_safe_from_tests_and_drills() {
    let workshop = fresh();
    let postgres = Postgres::start();
    for (file, text) in
        [(".env", "DATABASE_URL='{}'"), ("igo.development.toml", "db.main.url = '{}'")]
    {
        let file = workshop.project.join(file);
        fs::write(&file, text.replace("{}", &postgres.url())).unwrap();
        let asked = workshop.igo("db -XAtc").arg("show port").output();
        let mut drill = workshop.igo("drill --all-features --rounds 1 --json --path");
        let drilled =
            drill.arg(r#"POST /notes {"text":"hi"}"#).env("IGO_SHUTDOWN__DELAY", "0").output();
        let tested = workshop.igo("test --all-features").output();
        fs::remove_file(file).unwrap();

        assert_eq!(asked.unwrap().stdout, format!("{}\n", postgres.address.port()).as_bytes());
        assert_has(&String::from_utf8(drilled.unwrap().stdout).unwrap(), &[r#""201""#]);
        assert!(tested.unwrap().status.success());
        assert_eq!(postgres.sql("select count(*) from pg_tables where schemaname = 'public'"), "0");
        assert_eq!(postgres.sql("select count(*) from pg_database"), "3");
    }
}

#[test]
#[ignore = "compiles a project, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn a_pool_that_shares_the_main_database_in_development_shares_it_in_tests() {
    let workshop = fresh();
    let (mut app, _) = run(&workshop, &[]);
    let main = app.wait_for("with its data in .igo/postgres: ");
    app.stop();
    let dotenv = format!(
        "IGO_DB__REPLICA__URL='{main}&application_name=db=replica'\n\
         IGO_DB__OTHER__URL='{main}&dbname=other'\n"
    );
    let test = r#"#[test]
        fn urls() {
            let [main, replica, other] = ["DATABASE_URL", "IGO_DB__REPLICA__URL", "IGO_DB__OTHER__URL"]
                .map(std::env::var);
            assert_eq!((replica.unwrap(), other.ok()), (main.unwrap(), None));
        }"#;
    let files = [(".env", &*dotenv), ("tests/urls.rs", test)];
    for (file, text) in files {
        fs::write(workshop.project.join(file), text).unwrap();
    }
    let tested = workshop.igo("test --all-features --test urls").output().unwrap();
    for (file, _) in files {
        fs::remove_file(workshop.project.join(file)).unwrap();
    }
    assert_has(&String::from_utf8(tested.stdout).unwrap(), &["test urls ... ok"]);
}

#[test]
#[ignore = "compiles a project: use tests/run --deploy"]
fn a_real_environment_or_a_lost_url_never_gets_a_scratch_database() {
    let workshop = fresh();
    for (name, value) in [("IGO_ENV", "staging"), ("DATABASE_URL", "")] {
        let mut migrate = workshop.igo("exec --all-features migrate");
        migrate.env(name, value).env("REDIS_URL", "");
        assert_has(&Process::spawn(&mut migrate).expect_exit(1), &["Db 'main' needs a URL"]);
        assert!(!workshop.project.join(".igo").exists());
    }
}

#[test]
#[ignore = "compiles a project, and needs PostgreSQL: use tests/run --deploy"]
fn data_of_another_major_version_is_explained_and_kept() {
    let workshop = fresh();
    let version = workshop.project.join(".igo/postgres/data/PG_VERSION");
    fs::create_dir_all(version.parent().unwrap()).unwrap();
    fs::write(&version, "8.4\n").unwrap();
    let log = Process::spawn(&mut workshop.igo("run --all-features")).expect_exit(1);
    assert_has(&log, &["is from PostgreSQL 8.4", "It has not been touched"]);
    assert_eq!(fs::read_to_string(version).unwrap(), "8.4\n");
    fs::remove_dir_all(workshop.project.join(".igo")).unwrap();
}
