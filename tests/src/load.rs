//! Busy clients that never send a request twice.

use std::{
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
    next_number: AtomicU64,
    is_over: AtomicBool,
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
        let spawn_client = |_| {
            let shared = shared.clone();
            thread::spawn(move || shared.run_client(address, line))
        };
        let clients = (0..clients).map(spawn_client).collect();
        Self { shared, clients }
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
        self.shared.is_over.store(true, Relaxed);
        for client in self.clients.drain(..) {
            client.join().unwrap();
        }
        std::mem::take(&mut self.shared.tally.lock().unwrap())
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.shared.is_over.store(true, Relaxed);
    }
}

impl Shared {
    fn run_client(&self, address: SocketAddr, line: &str) {
        while !self.is_over.load(Relaxed) {
            match Wire::try_connect(address) {
                Ok(wire) => self.ask_until_closed(wire, line),
                Err(_) => {
                    self.tally.lock().unwrap().refused += 1;
                    thread::sleep(Duration::from_millis(10));
                }
            }
        }
    }

    fn ask_until_closed(&self, mut wire: Wire, line: &str) {
        while !self.is_over.load(Relaxed) {
            let number = self.next_number.fetch_add(1, Relaxed);
            let text = request(&line.replace('#', &number.to_string()));
            let outcome = wire.try_send(text).and_then(|()| wire.reply());

            let mut tally = self.tally.lock().unwrap();
            let Ok(reply) = outcome else {
                tally.lost += 1;
                return;
            };
            if reply.status == 200 {
                tally.answered.push(number);
            } else {
                tally.failed += 1;
            }
            if reply.says_close() {
                return;
            }
        }
    }
}
