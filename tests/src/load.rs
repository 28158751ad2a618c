//! Busy clients that never send a request twice.

use std::{
    io::Write,
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use crate::{Wire, eventually, request};

/// A running load.
#[derive(Debug)]
pub struct Load {
    shared: Arc<Shared>,
    clients: Vec<JoinHandle<()>>,
}

#[derive(Debug, Default)]
struct Shared {
    tally: Mutex<Tally>,
    numbers: AtomicU64,
    over: AtomicBool,
}

/// What became of a load's requests.
#[derive(Debug, Default)]
pub struct Tally {
    /// The numbers of those that got a 200.
    pub answered: Vec<u64>,
    /// Answered with another status.
    pub failed: usize,
    /// Sent, and never answered in full.
    pub lost: usize,
    /// Connections that could not be made.
    pub refused: usize,
}

impl Load {
    /// Starts keep-alive clients. `line` is like `GET /hello`, with any `#` replaced by a number
    /// that no other request has.
    pub fn start(address: SocketAddr, clients: usize, line: &'static str) -> Self {
        let shared = Arc::<Shared>::default();
        let client = |_| {
            let shared = shared.clone();
            thread::spawn(move || shared.client(address, line))
        };
        Self { clients: (0..clients).map(client).collect(), shared }
    }

    /// Waits until this many more requests have been answered.
    #[track_caller]
    pub fn wait_for_answers(&self, count: usize) {
        let answered = || self.shared.tally.lock().unwrap().answered.len();
        let goal = answered() + count;
        eventually("the load is answered", || answered() >= goal);
    }

    /// Lets the requests in flight end, and counts.
    pub fn finish(mut self) -> Tally {
        self.shared.over.store(true, Relaxed);
        self.clients.drain(..).for_each(|client| client.join().unwrap());
        std::mem::take(&mut self.shared.tally.lock().unwrap())
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.shared.over.store(true, Relaxed);
    }
}

impl Shared {
    fn client(&self, address: SocketAddr, line: &str) {
        let mut open = None;
        while !self.over.load(Relaxed) {
            let Ok(mut wire) = open.take().map_or_else(|| Wire::try_connect(address), Ok) else {
                self.tally.lock().unwrap().refused += 1;
                thread::sleep(Duration::from_millis(10));
                continue;
            };
            let number = self.numbers.fetch_add(1, Relaxed);
            let text = request(&line.replace('#', &number.to_string()));
            let reply = wire.0.get_mut().write_all(text.as_bytes()).and_then(|()| wire.reply());
            let mut tally = self.tally.lock().unwrap();
            match &reply {
                Ok(reply) if reply.status == 200 => tally.answered.push(number),
                Ok(_) => tally.failed += 1,
                Err(_) => tally.lost += 1,
            }
            open = reply.is_ok_and(|reply| !reply.says_close()).then_some(wire);
        }
    }
}
