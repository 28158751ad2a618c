//! Durable jobs in a new project, and in one that the first release generated.

use std::{fs, path::Path};

use igo_tests::{Postgres, Process, Wire, assert_has, succeed};

use crate::workshop::Workshop;

#[test]
#[ignore = "compiles a project, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn the_templates_job_runs_after_a_note_is_made() {
    let (workshop, postgres) = (Workshop::enter(), Postgres::start());
    let igo = |words: &str| {
        let mut igo = workshop.igo(words);
        igo.env("DATABASE_URL", postgres.url());
        igo
    };
    workshop.build("--features jobs");
    succeed(&mut igo("exec --features jobs migrate"));
    assert_eq!(postgres.sql("select count(*) from graphile_worker.jobs"), "0");
    let mut app = Process::spawn(&mut igo("run --features jobs"));
    let mut client = Wire::connect(app.address_after("listening on http://"));
    client.send(
        "POST /notes HTTP/1.1\r\ncontent-type: application/json\r\ncontent-length: 12\r\n\r\n\
         {\"text\":\"a\"}",
    );
    assert_eq!(client.reply().unwrap().status, 201);
    app.wait_for("there is a new note");
    app.stop();
    assert_eq!(succeed(&mut igo("exec --features jobs jobs list --json")), "[]\n");
}

/// Puts the first release's manifest and source in place of a new project's.
fn make_old(workshop: &Workshop, project: &Path) {
    let git = |words: &str| {
        succeed(
            workshop.command("git", words).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")),
        )
    };
    fs::remove_dir_all(project.join("src")).unwrap();
    fs::create_dir_all(project.join("src/bin")).unwrap();
    for file in git("ls-tree -r --name-only 79ae01b:templates/app -- src Cargo.toml.liquid").lines()
    {
        let text = git(&format!("show 79ae01b:templates/app/{file}"));
        let text = text.replace("{{project-name}}", "old").replace("{{crate_name}}", "old");
        fs::write(project.join(file.trim_end_matches(".liquid")), text).unwrap();
    }
}

/// Does what one step of the instructions says.
fn follow(project: &Path, place: &str, lines: &str) {
    let replace = |file: &str, old: &str, new: String| {
        let text = fs::read_to_string(project.join(file)).unwrap();
        assert_has(&text, &[old]);
        fs::write(project.join(file), text.replacen(old, &new, 1)).unwrap();
    };
    let after = |file, mark: &str| replace(file, mark, format!("{mark}\n{lines}"));
    match place {
        "In Cargo.toml, under [features]" => after("Cargo.toml", "[features]"),
        "In Cargo.toml, under [dependencies]" => after("Cargo.toml", "[dependencies]"),
        "At the end of Cargo.toml" => after("Cargo.toml", "exclude = [\"third_party/igo\"]"),
        "In src/lib.rs, beside the other modules" => after("src/lib.rs", "pub mod stats;"),
        "In src/lib.rs, as a field of AppState" => after("src/lib.rs", "pub struct AppState {"),
        "In assemble, before the state is made" => after("src/lib.rs", "observe(app)?;"),
        "In assemble, after the state is made" => after("src/lib.rs", "await?,\n    };"),
        "In assemble, in place of the state's field db" => {
            let field =
                "#[cfg(feature = \"db\")]\n        db: igo_db::Db::open(app, \"main\").await?,";
            replace("src/lib.rs", field, lines.into());
        }
        _ => fs::write(project.join(place.strip_prefix("As ").unwrap()), lines).unwrap(),
    }
}

#[test]
#[ignore = "compiles a project, and needs PostgreSQL: use tests/run --deploy"]
fn a_project_of_the_first_release_is_told_what_to_add_and_then_runs_jobs() {
    let (workshop, postgres) = (Workshop::enter(), Postgres::start());
    let project = workshop.root.join("old");
    succeed(workshop.igo("new old").current_dir(&workshop.root));
    make_old(&workshop, &project);
    let igo = |words: &str| {
        let mut igo = workshop.igo(words);
        igo.current_dir(&project).env("DATABASE_URL", postgres.url());
        igo
    };

    let told = Process::spawn(&mut igo("enable jobs")).expect_exit(1);
    let mut steps = Vec::<(&str, String)>::new();
    for line in told.lines().skip(2) {
        match line.strip_suffix(':').filter(|_| !line.starts_with(' ')) {
            Some(place) => steps.push((place, String::new())),
            None => steps.last_mut().unwrap().1 += &format!("{line}\n"),
        }
    }
    steps.iter().for_each(|(place, lines)| follow(&project, place, lines));
    succeed(&mut igo("enable jobs"));
    succeed(&mut igo("exec migrate"));
    postgres.sql(r#"select graphile_worker.add_job('announce', '{"note":1}')"#);
    assert_has(&succeed(&mut igo("exec jobs")), &["announce", "due"]);
    succeed(workshop.cargo("build").current_dir(&project));
    let mut app = Process::spawn(&mut igo("run"));
    app.wait_for("there is a new note");
    app.stop();
}
