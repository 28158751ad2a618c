//! `.env`, and the environment that the commands choose.

use crate::{
    folder::{Folder, assert_has, expect},
    launch::tiny_project,
};

const PRINT_VARIABLES: &str = r#"fn main() {
    for (name, value) in std::env::vars() {
        println!("[{name}={value}]");
    }
    std::process::exit(7);
}

#[test]
fn print() {
    std::env::vars().for_each(|(name, value)| println!("[{name}={value}]"));
}"#;

fn project(dotenv: &str) -> Folder {
    let project = tiny_project();
    project.write("src/main.rs", PRINT_VARIABLES);
    project.write("src/bin/echo.rs", PRINT_VARIABLES);
    project.write(".gitignore", ".env");
    project.write(".env", dotenv);
    project
}

#[test]
fn every_command_passes_it_on_and_real_variables_win() {
    let mut project = project("# mine\nexport A='a $b'\nB=file\nIGO_SHOP__NAME=file\nA2=1\nA2=2\n");
    project.add_bom_and_crlf(".env");
    project.path.push("src");
    for (words, code) in [("run", 7), ("exec echo", 7), ("test -- --nocapture", 0)] {
        let mut igo = project.command(words);
        let shown = expect(igo.env("B", "real").env("IGO_SHOP__NAME_FILE", "name"), code);
        for part in ["[A=a $b]", "[B=real]", "[A2=2]"] {
            assert_has(&shown, part);
        }
        assert!(!shown.contains("IGO_SHOP__NAME=") && !shown.contains("warning"), "{shown}");
    }
    project.write("main.rs", r#"fn main() { println!("A is {}", std::env::var("A").unwrap()); }"#);
    assert_has(&project.fail("drill"), "A is a $b");
}

#[test]
fn a_test_or_a_drill_never_gets_its_urls_or_its_environment() {
    let urls = "DATABASE_URL=hush\nREDIS_URL_FILE=hush\nIGO_DB__REPORTS__URL=hush\nIGO_ENV=hush\n";
    let project = project(urls);
    assert_eq!(expect(&mut project.command("run"), 7).matches("=hush]").count(), 4);
    let tested = project.succeed("test -- --nocapture");
    assert!(tested.contains("[IGO_ENV=test]") && !tested.contains("hush"), "{tested}");

    let counts = r#"fn main() { println!("{} left", std::env::vars().filter(|it| it.1 == "hush").count()); }"#;
    project.write("src/main.rs", counts);
    assert_has(&project.fail("drill"), "0 left");
}

#[test]
fn the_test_settings_win_over_it_and_real_variables_over_both() {
    let project = project(
        "IGO_BANK__KEY=hush\nIGO_BANK__PIN_FILE=hush\nIGO_BANK__CARD=hush\nRUST_LOG=hush\nIGO_BANK__NAME=mine",
    );
    project.write("igo.toml", "bank.name = 'base'");
    project.write(
        "igo.test.toml",
        "log.level = 'warn'\n[bank]\nkey = 'a'\npin = 'b'\ncard_file = 'c'\nid = 'd'",
    );
    let tested = expect(project.command("test -- --nocapture").env("IGO_BANK__ID", "real"), 0);
    assert!(!tested.contains("hush"), "{tested}");
    assert_has(&tested, "[IGO_BANK__NAME=mine]");
    assert_has(&tested, "[IGO_BANK__ID=real]");
    assert_has(&expect(&mut project.command("run"), 7), "[IGO_BANK__KEY=hush]");
}

#[test]
fn a_broken_line_is_named_and_not_quoted() {
    let complaint = project("A=1\n\nTOKEN=hush hush\n").fail("run");
    assert_has(&complaint, ".env, line 3");
    assert!(!complaint.contains("hush"), "{complaint}");
}

#[test]
fn config_shows_it_for_development_only() {
    let project = Folder::project("");
    project.write(".env", "PORT=4321");
    assert_has(&project.succeed("config"), "PORT in .env");
    assert!(!project.succeed("config --env production").contains("4321"));
}

#[test]
fn there_is_a_warning_only_if_git_would_take_it() {
    let project = Folder::project("");
    project.write(".env", "PORT=4321");
    assert!(!project.succeed("config").contains("git does not ignore"));
    assert!(project.read(".dockerignore").lines().any(|line| line.ends_with(".env")));

    project.write(".gitignore", "/target");
    assert_has(&project.succeed("config"), "git does not ignore .env");
    assert_has(&project.succeed("doctor"), "git does not ignore this file");
}

#[test]
fn a_development_file_is_read_without_igo_env() {
    let project = Folder::project("");
    project.write("igo.development.toml", "http.port = 4321");
    assert_has(&project.succeed("config"), "4321");
    assert!(!project.succeed("config --env production").contains("4321"));
}

#[test]
fn reset_refuses_any_server_but_the_local_ones() {
    let project = Folder::project("--features db,cache");
    project.write(".igo/postgres/data/PG_VERSION", "15");
    for (name, value) in
        [("DATABASE_URL", "postgres://db/shop"), ("REDIS_URL_FILE", "url"), ("IGO_ENV", "staging")]
    {
        project.write(".env", format!("{name}={value}"));
        let complaint = project.fail("db reset");
        assert_has(&complaint, name);
        assert_has(&complaint, "nothing was changed");
        assert!(project.has(".igo/postgres/data"));
    }
    project.write(".env", "");
    project.succeed("db reset");
    assert!(!project.has(".igo/postgres/data"));
}
