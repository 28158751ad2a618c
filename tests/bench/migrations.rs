//! What a migration does to the release that is serving, when it has to wait for a long transaction.

use std::{
    fs,
    net::SocketAddr,
    path::Path,
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use igo_core::{App, Config};
use igo_db::Db;
use igo_tests::{Postgres, Process, Wire};
use sqlx::{Connection, PgConnection, migrate::Migrator};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::{
    server::CLIENTS,
    table::{heading, medians, milliseconds, row},
};

const SPECIMEN: &str = env!("CARGO_BIN_EXE_specimen");
const MIGRATION: &str = "alter table rows add column note text;";
const REPORT: &str = "begin; select count(*) from rows; select pg_sleep(10); commit";
/// Each client pauses for this long between two requests.
const PAUSE: Duration = Duration::from_millis(20);

/// Applies the migration, from a file that it writes into the folder.
type Migrate = fn(&Postgres, &Path);

struct Answer {
    has_failed: bool,
    time: Duration,
}

pub(crate) fn measure() {
    heading(&["igo", "sqlx"]);
    let [requests, failed, slowest] = medians(3, &[with_igo as Migrate, with_sqlx], sample);
    row("Requests", 0, &requests);
    row("Requests that failed", 0, &failed);
    row("The slowest request, ms", 0, &slowest);
}

fn sample(migrate: &Migrate) -> [f64; 3] {
    let postgres = Postgres::start();
    postgres.sql("create table rows (id bigint)");
    let mut release = Command::new(SPECIMEN);
    let release = Process::spawn(release.env("PORT", "0").env("DATABASE_URL", postgres.url()));
    let address = release.address_after("listening on http://");

    let _report = Process::spawn(Command::new("psql").arg(postgres.url()).args(["-Xc", REPORT]));
    igo_tests::eventually("the report runs", || postgres.sessions("wait_event = 'PgSleep'") == 1);
    let is_over = AtomicBool::new(false);
    let answers: Vec<Answer> = thread::scope(|scope| {
        let clients = [(); CLIENTS].map(|()| scope.spawn(|| insert_until(&is_over, address)));
        migrate(&postgres, TempDir::new().unwrap().path());
        is_over.store(true, Ordering::Relaxed);
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    assert_eq!(postgres.sql("select count(note) from rows"), "0");

    let failed = answers.iter().filter(|answer| answer.has_failed).count();
    let slowest = answers.iter().map(|answer| answer.time).max().unwrap();
    [answers.len() as f64, failed as f64, milliseconds(slowest)]
}

fn insert_until(is_over: &AtomicBool, address: SocketAddr) -> Vec<Answer> {
    let mut wire = Wire::connect(address);
    let mut answers = Vec::new();
    while !is_over.load(Ordering::Relaxed) {
        let began = Instant::now();
        let has_failed = wire.ask("POST /db/insert?id=1").status != 200;
        answers.push(Answer { has_failed, time: began.elapsed() });
        thread::sleep(PAUSE);
    }
    answers
}

fn with_igo(postgres: &Postgres, folder: &Path) {
    fs::write(folder.join("V1__note.sql"), MIGRATION).unwrap();
    let config = Config::default().set("db.main.url", postgres.url());
    let migrate = async |app: &mut App| Db::open(app, "main").await?.migrate(folder).await;
    Runtime::new().unwrap().block_on(App::configure(config, migrate)).unwrap();
}

fn with_sqlx(postgres: &Postgres, folder: &Path) {
    fs::write(folder.join("1_note.sql"), MIGRATION).unwrap();
    Runtime::new().unwrap().block_on(async {
        let mut connection = PgConnection::connect(&postgres.url()).await.unwrap();
        Migrator::new(folder).await.unwrap().run(&mut connection).await.unwrap();
    });
}
