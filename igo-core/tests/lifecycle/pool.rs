#![cfg(feature = "pool")]

use std::{
    future::pending,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use futures_util::{StreamExt, stream};
use igo_core::{
    __private::PoolInternals,
    App, Config, Handle, Layer, Stage,
    pool::{Delivery, Error, Options, Pool, bb8},
};
use tokio::time::{sleep, timeout};

use crate::probe::{Marks, ms};

#[derive(Clone, Default)]
struct Server {
    marks: Marks,
    down: Arc<AtomicBool>,
    silent: Arc<AtomicBool>,
}

struct Session(Marks);

impl Drop for Session {
    fn drop(&mut self) {
        self.0.push("disconnect");
    }
}

impl bb8::ManageConnection for Server {
    type Connection = Session;
    type Error = io::Error;

    async fn connect(&self) -> io::Result<Session> {
        if self.down.load(SeqCst) {
            return Err(io::Error::other("refused"));
        }
        self.marks.push("connect");
        Ok(Session(self.marks.clone()))
    }

    async fn is_valid(&self, _: &mut Session) -> io::Result<()> {
        self.marks.push("round trip");
        if self.silent.load(SeqCst) {
            pending::<()>().await;
        }
        sleep(ms(100)).await;
        Ok(())
    }

    fn has_broken(&self, _: &mut Session) -> bool {
        self.down.load(SeqCst)
    }
}

async fn open(server: &Server, max_size: u32) -> (Handle, Pool<Server>) {
    let mut options = Options::new("Search", "main", Layer::Database);
    options.max_size = max_size;
    let assemble = async |app: &mut App| Pool::open(app, options, |_| server.clone()).await;
    App::start(Config::default(), assemble).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_close_wakes_waiters_waits_for_borrowers_and_never_reconnects() {
    let server = Server::default();
    let (app, pool) = open(&server, 1).await;
    let borrowed = pool.get().await.unwrap();
    let (waiter, report) = tokio::join!(
        async {
            let refusal = pool.get().await;
            sleep(ms(300)).await;
            drop(borrowed);
            refusal
        },
        app.shutdown()
    );
    assert!(matches!(waiter, Err(Error::Closed { .. })));
    assert_eq!((report.exit_code, report.duration), (0, ms(300)));
    assert!(matches!(pool.get().await, Err(Error::Closed { .. })));
    assert_eq!(server.marks.all(), ["connect", "disconnect"]);
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_is_never_returned_is_named_and_holds_no_idle_one() {
    let server = Server::default();
    let (app, pool) = open(&server, 2).await;
    let (_kept, line) = (pool.get().await.unwrap(), line!());
    drop(pool.get().await.unwrap());
    let report = app.shutdown();
    app.reached(Stage::Closing).await;
    sleep(ms(1)).await;
    assert_eq!(server.marks.ending("disconnect").len(), 1);
    let failure = report.await.failures[0].to_string();
    assert!(failure.ends_with(&format!("still borrowed at {}:{line}", file!())), "{failure}");
}

#[tokio::test(start_paused = true)]
async fn a_failure_gives_the_true_cause_and_the_pool_recovers() {
    let server = Server::default();
    let (_app, pool) = open(&server, 1).await;
    server.down.store(true, SeqCst);
    assert_eq!(pool.get().await.unwrap_err().to_string(), "Search 'main' is unavailable: refused");
    server.down.store(false, SeqCst);
    let _only = pool.get().await.unwrap();
    let exhausted = pool.get().await.unwrap_err().to_string();
    assert!(exhausted.ends_with("none of its 1 connection(s) was free within 5s"), "{exhausted}");
}

#[tokio::test(start_paused = true)]
async fn a_dirty_connection_comes_back_clean_or_not_at_all() {
    let server = Server::default();
    let (_app, pool) = open(&server, 1).await;
    pool.get().await.unwrap().return_after(|_| {
        Box::pin(async {
            sleep(ms(499)).await;
            true
        })
    });
    pool.get().await.unwrap().return_after(|_| Box::pin(pending()));
    assert_eq!(server.marks.all(), ["connect"]);
    drop(pool.get().await.unwrap());
    assert_eq!(server.marks.all(), ["connect", "disconnect", "connect"]);
}

#[tokio::test(start_paused = true)]
async fn a_check_that_gets_no_answer_discards_its_connection() {
    let server = Server::default();
    let (app, _pool) = open(&server, 1).await;
    assert!(app.check(ms(101)).await[0].1.is_ok());
    server.silent.store(true, SeqCst);
    assert!(app.check(ms(2000)).await[0].1.is_err());
    sleep(ms(501)).await;
    assert_eq!(server.marks.all(), ["connect", "round trip", "round trip", "disconnect"]);
}

#[tokio::test(start_paused = true)]
async fn a_check_that_spent_its_time_waiting_for_a_connection_keeps_it() {
    let server = Server::default();
    let (app, pool) = open(&server, 1).await;
    let borrowed = pool.get().await.unwrap();
    let give_back = async {
        sleep(ms(1990)).await;
        drop(borrowed);
    };
    let (checks, ()) = tokio::join!(app.check(ms(2000)), give_back);
    assert!(checks[0].1.is_err());
    pool.get().await.unwrap();
    assert_eq!(server.marks.all(), ["connect", "round trip"]);
}

#[tokio::test(start_paused = true)]
async fn callers_share_a_check_that_outlives_those_who_leave() {
    let server = Server::default();
    let (app, _pool) = open(&server, 5).await;
    for _ in 0..5 {
        assert!(timeout(ms(10), app.check(ms(2000))).await.is_err());
    }
    assert!(app.check(ms(2000)).await[0].1.is_ok());
    assert_eq!(server.marks.all(), ["connect", "round trip"]);
}

#[tokio::test(start_paused = true)]
async fn a_check_that_has_ended_is_not_shared() {
    let server = Server::default();
    let (app, _pool) = open(&server, 1).await;
    assert!(app.check(ms(2000)).await[0].1.is_ok());
    server.down.store(true, SeqCst);
    assert!(app.check(ms(2000)).await[0].1.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_short_timeout_does_not_fail_a_caller_with_a_longer_one() {
    let (app, _pool) = open(&Server::default(), 2).await;
    let (short, long) = tokio::join!(app.check(ms(50)), app.check(ms(2000)));
    assert!(short[0].1.is_err() && long[0].1.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_check_that_still_runs_does_not_fail_the_close() {
    let server = Server::default();
    let (app, _pool) = open(&server, 1).await;
    server.silent.store(true, SeqCst);
    assert!(timeout(ms(10), app.check(ms(600_000))).await.is_err());
    assert!(app.shutdown().await.is_clean());
}

#[tokio::test(start_paused = true)]
async fn spare_connections_close_after_ten_minutes_and_busy_ones_after_thirty() {
    let server = Server::default();
    let (_app, pool) = open(&server, 2).await;
    drop((pool.get().await, pool.get().await));
    let mut closed_by_minute = Vec::new();
    for _ in 0..32 {
        closed_by_minute.push(server.marks.ending("disconnect").len());
        drop(pool.get().await.unwrap());
        sleep(ms(60_001)).await;
    }
    assert_eq!([9, 11, 29, 31].map(|minute| closed_by_minute[minute]), [0, 1, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn retiring_closes_idle_and_borrowed_connections_and_then_backs_off() {
    let server = Server::default();
    let (_app, pool) = open(&server, 2).await;
    let (borrowed, idle) = (pool.get().await, pool.get().await);
    drop(idle);
    let mut allowed_at = Vec::new();
    for second in 0..60 {
        allowed_at.extend(pool.retire_connections("a test").then_some(second));
        assert_eq!(server.marks.ending("disconnect").len(), 1);
        sleep(ms(1000)).await;
    }
    assert_eq!(allowed_at, [0, 1, 3, 7, 15, 31, 47]);
    drop(borrowed);
    assert_eq!(server.marks.ending("disconnect").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_subscription_tells_of_an_overflow_and_reconnects_when_the_pool_is_retired() {
    let (app, pool) = open(&Server::default(), 1).await;
    let numbers = |range| stream::iter(range).chain(stream::pending());
    let mut heard =
        pool.subscription(Some(numbers(0..5000)), move |_| async move { Ok(numbers(7..8)) });
    sleep(ms(1)).await;
    for number in 0..4096 {
        assert_eq!(heard.recv().await, Some(Delivery::Message(number)));
    }
    assert_eq!(heard.recv().await, Some(Delivery::Missed));

    pool.retire_connections("a test");
    assert_eq!(
        [heard.recv().await, heard.recv().await],
        [Some(Delivery::Missed), Some(Delivery::Message(7))]
    );
    assert!(app.shutdown().await.is_clean());
    assert_eq!(heard.recv().await, None);
}

#[test]
fn a_borrower_gives_up_in_time_when_the_pools_runtime_has_gone() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let (_app, pool) = runtime()
        .block_on(App::configure(Config::default(), async |app| {
            let mut options = Options::new("Db", "main", Layer::Database);
            options.acquire_timeout = ms(50);
            Pool::detached(app, options, |_| Server::default())
        }))
        .unwrap();
    let (done, outcome) = std::sync::mpsc::channel();
    std::thread::spawn(move || done.send(runtime().block_on(pool.get()).is_err()));
    assert_eq!(outcome.recv_timeout(ms(10_000)), Ok(true));
}

#[tokio::test(start_paused = true)]
async fn an_idle_connection_that_has_reached_its_lifetime_is_not_lent() {
    let server = Server::default();
    let mut options = Options::new("Search", "main", Layer::Database);
    // The reaper runs every 30 s, and so not at this age.
    options.max_lifetime = ms(125_000);
    let assemble = async |app: &mut App| Pool::open(app, options, |_| server.clone()).await;
    let (_app, pool) = App::start(Config::default(), assemble).await.unwrap();
    sleep(ms(125_000)).await;
    let _borrowed = pool.get().await.unwrap();
    assert_eq!(server.marks.all(), ["connect", "disconnect", "connect"]);
}
