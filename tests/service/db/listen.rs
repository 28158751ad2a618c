//! `Db::listen`.

use igo_db::{
    Db,
    Delivery::{Message, Missed},
};
use igo_tests::{Postgres, eventually};

use crate::fixtures::{Embedded, settings};

#[test]
#[ignore = "needs PostgreSQL"]
fn listen_hears_its_channel_tells_of_a_gap_and_ends_in_the_drain() {
    let mut postgres = Postgres::start();
    let config = settings().set("db.main.url", postgres.url()).set("db.main.max_size", 1);
    let app = Embedded::try_start(config, async |app| Db::open(app, "main").await).unwrap();
    let (db, channel) = (&app.state, "Orders\"; --");
    let notify =
        |payload: &str| app.run(db.execute("select pg_notify($1, $2)", &[&channel, &payload]));
    let mut heard = app.run(db.listen(channel)).unwrap();
    let _never_read = app.run(db.listen(channel)).unwrap();
    assert!(app.run(db.listen(&"x".repeat(64))).is_err());

    notify("before").unwrap();
    assert_eq!(app.run(heard.recv()), Some(Message("before".into())));
    postgres.crash(|| ());
    assert_eq!(app.run(heard.recv()), Some(Missed));
    notify("after").unwrap();
    assert_eq!(app.run(heard.recv()), Some(Message("after".into())));

    app.expect_clean();
    assert_eq!(app.run(heard.recv()), None);
    eventually("every session has ended", || postgres.sessions("true") == 0);
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn behind_pgbouncer_no_shared_connection_is_left_listening() {
    let postgres = Postgres::start();
    let (_bouncer, url) = postgres.bouncer();
    let config = settings().set("db.main.url", url).set("db.main.statement_cache", 0);
    let app = Embedded::try_start(config, async |app| Db::open(app, "main").await).unwrap();
    let _subscription = app.run(app.state.listen("orders")).unwrap();

    // Two open transactions hold both of PgBouncer's connections.
    let mut transactions = [(); 2].map(|()| app.run(app.state.transaction()).unwrap());
    for transaction in &mut transactions {
        let channels = app.run(transaction.query("select pg_listening_channels()", &[])).unwrap();
        assert!(channels.is_empty());
    }
}
