//! A bare project that is a member of a workspace, and takes igo from a git repository.

use std::{fs, process::Command};

use igo_tests::{Process, assert_has, get, succeed};

use crate::workshop::Workshop;

/// With the profile of a project that stands alone, whose builds of the dependencies it then shares.
const WORKSPACE: &str = "[workspace]\nresolver = '3'\nmembers = ['services/*']\n\
                         [profile.dev.package.'*']\ndebug = false\n";
/// The routes and the tests that a user would add.
const ROUTES: &str = include_str!("routes.rs.in");
const TESTS: &str = include_str!("tests.rs.in");
const TABLES: &str = "create table customers (id int primary key check (id > 0));
    create table invoices (customer int not null references customers);";

#[test]
#[ignore = "compiles two releases, and needs PostgreSQL: use tests/run --deploy"]
fn it_grows_into_a_service_that_is_tested_and_drilled_from_its_own_folder() {
    let workshop = Workshop::enter();
    let top = workshop.root.join("company");
    let member = top.join("services/billing");
    fs::create_dir_all(top.join("services")).unwrap();
    fs::write(top.join("Cargo.toml"), WORKSPACE).unwrap();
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
    run(workshop.igo("enable jobs"));
    run(workshop.cargo("clippy --locked --all-targets --features cache -- -D warnings"));

    let web = member.join("src/web/mod.rs");
    let text = fs::read_to_string(&web).unwrap().replace("Router::new()", "mine::routes()");
    fs::write(web, text + "mod mine;\n").unwrap();
    fs::write(member.join("src/web/mine.rs"), ROUTES).unwrap();
    fs::write(member.join("tests/errors.rs"), TESTS).unwrap();
    fs::write(member.join("migrations/V1__tables.sql"), TABLES).unwrap();
    let results = run(workshop.igo("test"));
    assert_has(&results, &["the_app_starts_and_stops_cleanly ... ok", "ok. 5 passed"]);
    run(workshop.igo("exec migrate"));
    assert_has(&run(workshop.igo("exec migrate --status")), &["applied", "V1__tables"]);

    let mut watcher = Process::spawn(workshop.igo("run --watch").current_dir(&member));
    assert_eq!(get(watcher.address_after("listening on http://"), "/invoices?limit=1").body, "0");
    fs::write(
        top.join("Cargo.toml"),
        format!("{WORKSPACE}[profile.dev.package.billing]\ndebug = 0\n"),
    )
    .unwrap();
    watcher.wait_for("Reloaded");
    watcher.stop();

    workshop.share_old_builds_with_shop(&member);
    for words in ["init -q", "add -A", "commit -qm release"] {
        succeed(
            workshop.command("git", words).env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(&top),
        );
    }
    let mut drill = workshop.igo("drill --from HEAD --clients 2 --warm-up 500ms --max-stall 1m");
    drill.args(["--path", "/invoices?limit=1"]).env("IGO_SHUTDOWN__DELAY", "1s");
    assert_has(&run(drill), &["migrating", "The drill passed."]);
}
