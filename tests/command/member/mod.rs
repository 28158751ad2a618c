//! A bare project that is a member of a workspace, and takes igo from a git repository.

use std::{fs, path::PathBuf, process::Command};

use igo_tests::{assert_has, succeed};

use crate::workshop::Workshop;

/// The routes and the tests that a user would add.
const ROUTES: &str = include_str!("routes.rs.in");
const TESTS: &str = include_str!("tests.rs.in");
const TABLES: &str = "create table customers (id int primary key);
    create table invoices (customer int not null references customers);";

#[test]
#[ignore = "compiles two releases, and needs PostgreSQL: use tests/run --deploy"]
fn it_grows_into_a_service_that_is_tested_and_drilled_from_its_own_folder() {
    let workshop = Workshop::enter();
    let top = workshop.root.join("company");
    let member: PathBuf = top.join("services/billing");
    fs::create_dir_all(top.join("services")).unwrap();
    fs::write(top.join("Cargo.toml"), "[workspace]\nresolver = '3'\nmembers = ['services/*']\n")
        .unwrap();
    fs::write(top.join(".gitignore"), "/target\n").unwrap();
    let repository = workshop.repository("igo-as-dependency");
    let mut new = workshop.igo("new billing --bare --git");
    succeed(new.arg(repository.url()).current_dir(top.join("services")));
    succeed(
        workshop.igo("new mailer --bare --no-default-features").current_dir(top.join("services")),
    );
    let run = |mut command: Command| succeed(command.current_dir(&member));

    run(workshop.cargo("fmt --all --check -- --config-path /dev/null"));
    run(workshop.cargo("clippy --locked --workspace --all-targets -- -D warnings"));
    run(workshop.igo("enable jobs cache"));
    run(workshop.cargo("clippy --locked --all-targets -- -D warnings"));

    let web = member.join("src/web/mod.rs");
    let text = fs::read_to_string(&web).unwrap().replace("Router::new()", "mine::routes()");
    fs::write(web, text + "mod mine;\n").unwrap();
    fs::write(member.join("src/web/mine.rs"), ROUTES).unwrap();
    fs::write(member.join("tests/errors.rs"), TESTS).unwrap();
    fs::write(member.join("migrations/V1__tables.sql"), TABLES).unwrap();
    let results = run(workshop.igo("test"));
    assert_has(&results, &["the_app_starts_and_stops_cleanly ... ok", "ok. 4 passed"]);
    run(workshop.igo("exec migrate"));
    assert_has(&run(workshop.igo("exec migrate --status")), &["applied", "V1__tables"]);

    for words in ["init -q", "add -A", "commit -qm release"] {
        succeed(
            workshop.command("git", words).env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(&top),
        );
    }
    let mut drill = workshop.igo("drill --from HEAD --clients 2 --warm-up 500ms --max-stall 1m");
    drill.args(["--path", "/invoices?limit=1"]).env("IGO_SHUTDOWN__DELAY", "1s");
    assert_has(&run(drill), &["migrating", "The drill passed."]);
}
