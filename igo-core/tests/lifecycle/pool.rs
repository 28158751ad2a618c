#![cfg(feature = "pool")]

use std::{
    future::pending,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use igo_core::{
    App, Config, Handle, Layer, Stage,
    pool::{Error, Options, Pool, bb8},
};
use tokio::time::sleep;

use crate::probe::{Marks, ms};

#[derive(Clone, Default)]
struct Server {
    marks: Marks,
    down: Arc<AtomicBool>,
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
