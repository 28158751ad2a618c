//! Projects that an earlier release generated and filled with data.

use std::{fs, net::SocketAddr, path::PathBuf, process::Command};

use igo_tests::{Process, assert_has, get, post, succeed};

use super::history::{EarlierRelease, FIRST, SECOND};
use crate::workshop::Workshop;

#[test]
#[ignore = "builds the first release, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn a_project_of_the_first_release_keeps_its_data_and_can_turn_every_feature_on() {
    let workshop = Workshop::enter();
    let project = Project::generate(&workshop, &FIRST, "db,cache");
    // The cached value has to outlast the builds.
    project.replace("src/stats.rs", "from_secs(10)", "from_secs(3600)");

    let (mut app, address) = project.start(project.old_igo("run"));
    add_note(address);
    let cached = get(address, "/stats");
    app.stop();

    assert_has(&Process::spawn(&mut project.igo("enable tls")).expect_exit(1), &["igo upgrade"]);
    succeed(&mut project.igo("upgrade"));
    let (mut app, address) = project.start(project.igo("run"));
    assert_has_note(address);
    assert_eq!(get(address, "/stats").body, cached.body);
    assert!(!app.stop().contains("WARN"), "{}", app.log());

    let instructions = Process::spawn(&mut project.igo("enable jobs")).expect_exit(1);
    for step in Step::parse_all(&instructions) {
        project.follow(&step);
    }
    succeed(&mut project.igo("enable jobs tls metrics otel webhook"));
    let (mut app, address) = project.start(project.igo("run"));
    succeed(
        project.igo("db -c").arg(r#"select graphile_worker.add_job('announce', '{"note":1}')"#),
    );
    app.wait_for("there is a new note");
    assert_has_note(address);
    project.assert_is_migrated();
    app.stop();
}

#[test]
#[ignore = "builds the second release, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn a_project_of_the_second_release_keeps_its_data_and_its_waiting_jobs() {
    let workshop = Workshop::enter();
    let project = Project::generate(&workshop, &SECOND, "db,cache,jobs");
    // The cached value has to outlast the builds.
    project.replace("src/cached.rs", "from_secs(60)", "from_secs(3600)");

    let (mut app, address) = project.start(project.old_igo("run"));
    add_note(address);
    let cached = get(address, "/stats/cached");
    assert_eq!(cached.status, 200);
    let enqueue_for_tomorrow = r#"select graphile_worker.add_job(
        'announce', '{"note":4711}', run_at := now() + interval '1 day')"#;
    succeed(project.old_igo("db -c").arg(enqueue_for_tomorrow));
    app.stop();

    succeed(&mut project.igo("upgrade"));
    let (mut app, address) = project.start(project.igo("run"));
    assert_has_note(address);
    assert_eq!(get(address, "/stats/cached").body, cached.body);
    let make_due = "select graphile_worker.reschedule_jobs(
        array(select id from graphile_worker.jobs), run_at := now())";
    succeed(project.igo("db -c").arg(make_due));
    app.wait_for("note=4711");
    project.assert_is_migrated();
    assert!(!app.stop().contains("WARN"), "{}", app.log());
}

fn add_note(address: SocketAddr) {
    assert_eq!(post(address, "/notes", r#"{"text":"from before"}"#).status, 201);
}

#[track_caller]
fn assert_has_note(address: SocketAddr) {
    assert_has(&get(address, "/notes").body, &["from before"]);
}

struct Project<'a> {
    workshop: &'a Workshop,
    folder: PathBuf,
    old_igo: PathBuf,
}

impl<'a> Project<'a> {
    fn generate(workshop: &'a Workshop, release: &EarlierRelease, features: &str) -> Self {
        let old_igo = release.program(workshop, "igo");
        let name = format!("from-{}", release.commit);
        let mut new = workshop.command(&old_igo, &format!("new {name} --features {features}"));
        succeed(new.current_dir(&workshop.root));
        Self { workshop, folder: workshop.root.join(name), old_igo }
    }

    fn igo(&self, words: &str) -> Command {
        self.inside(self.workshop.igo(words))
    }

    fn old_igo(&self, words: &str) -> Command {
        self.inside(self.workshop.command(&self.old_igo, words))
    }

    fn inside(&self, mut command: Command) -> Command {
        command.current_dir(&self.folder);
        command
    }

    /// Builds ahead, since a test waits only so long for a running app.
    fn start(&self, mut run: Command) -> (Process, SocketAddr) {
        succeed(&mut self.inside(self.workshop.cargo("build")));
        let app = Process::spawn(&mut run);
        let address = app.address_after("listening on http://");
        (app, address)
    }

    fn assert_is_migrated(&self) {
        let status = succeed(&mut self.igo("exec migrate --status"));
        assert_has(&status, &["applied", "V1__create_notes"]);
    }

    fn follow(&self, Step { place, lines }: &Step) {
        let after = |file, mark: &str| self.replace(file, mark, &format!("{mark}\n{lines}"));
        match place.as_str() {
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
                self.replace("src/lib.rs", field, lines);
            }
            _ => {
                let new_file = place.strip_prefix("As ").expect(place);
                fs::write(self.folder.join(new_file), lines).unwrap();
            }
        }
    }

    fn replace(&self, file: &str, old: &str, new: &str) {
        let path = self.folder.join(file);
        let text = fs::read_to_string(&path).unwrap();
        assert_has(&text, &[old]);
        fs::write(path, text.replacen(old, new, 1)).unwrap();
    }
}

/// One step of the instructions that `igo enable` gives: some lines, and where to put them.
struct Step {
    place: String,
    lines: String,
}

impl Step {
    fn parse_all(instructions: &str) -> Vec<Self> {
        let mut steps = Vec::new();
        // The first two lines introduce the steps.
        for line in instructions.lines().skip(2) {
            if let Some(place) = line.strip_suffix(':')
                && !line.starts_with(' ')
            {
                steps.push(Self { place: place.to_owned(), lines: String::new() });
            } else {
                steps.last_mut().unwrap().lines += &format!("{line}\n");
            }
        }
        steps
    }
}
