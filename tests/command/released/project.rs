//! A project that the first release generated and filled with data.

use std::{fs, path::Path, process::Command};

use igo_tests::{Process, assert_has, get, post, succeed};

use crate::workshop::Workshop;

#[test]
#[ignore = "builds the first release, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn it_keeps_its_data_through_an_upgrade_and_can_turn_every_feature_on() {
    let workshop = Workshop::enter();
    let (released, project) = (super::program(&workshop, "igo"), workshop.root.join("old"));
    succeed(workshop.command(&released, "new old --features db,cache").current_dir(&workshop.root));
    let inside = |mut command: Command| {
        command.current_dir(&project);
        command
    };
    let igo = |words: &str| inside(workshop.igo(words));
    let start = |mut run: Command| {
        succeed(&mut inside(workshop.cargo("build")));
        let app = Process::spawn(&mut run);
        let address = app.address_after("listening on http://");
        (app, address)
    };
    // The cached value has to outlast the builds.
    let stats = project.join("src/stats.rs");
    fs::write(
        &stats,
        fs::read_to_string(&stats).unwrap().replace("from_secs(10)", "from_secs(3600)"),
    )
    .unwrap();

    let (mut app, address) = start(inside(workshop.command(&released, "run")));
    assert_eq!(post(address, "/notes", r#"{"text":"from before"}"#).status, 201);
    let cached = get(address, "/stats").body;
    app.stop();

    assert_has(&Process::spawn(&mut igo("enable tls")).expect_exit(1), &["igo upgrade"]);
    succeed(&mut igo("upgrade"));
    let (mut app, address) = start(igo("run"));
    assert_has(&get(address, "/notes").body, &["from before"]);
    assert_eq!(get(address, "/stats").body, cached);
    assert!(!app.stop().contains("WARN"), "{}", app.log());

    let told = Process::spawn(&mut igo("enable jobs")).expect_exit(1);
    let mut steps = Vec::<(&str, String)>::new();
    for line in told.lines().skip(2) {
        match line.strip_suffix(':').filter(|_| !line.starts_with(' ')) {
            Some(place) => steps.push((place, String::new())),
            None => steps.last_mut().unwrap().1 += &format!("{line}\n"),
        }
    }
    steps.iter().for_each(|(place, lines)| follow(&project, place, lines));
    succeed(&mut igo("enable jobs tls metrics otel webhook"));
    let (mut app, address) = start(igo("run"));
    succeed(igo("db -c").arg(r#"select graphile_worker.add_job('announce', '{"note":1}')"#));
    app.wait_for("there is a new note");
    assert_has(&get(address, "/notes").body, &["from before"]);
    assert_has(&succeed(&mut igo("exec migrate --status")), &["applied", "V1__create_notes"]);
    app.stop();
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
