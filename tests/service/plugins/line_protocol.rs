//! The manual's plugin with a port of its own, which is `shout.rs`.

use std::{
    io::{self, Write},
    net::{SocketAddr, TcpStream},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use igo_tests::{eventually, free_address};

use super::shout::Shout;
use crate::fixtures::{Embedded, settings};

/// Asks until the port refuses, and gives how many requests were lost.
fn shout_until_refused(address: SocketAddr, answered: &AtomicUsize) -> usize {
    let mut lost = 0;
    while let Ok(mut stream) = TcpStream::connect(address) {
        match stream.write_all(b"hey\n").and_then(|()| io::read_to_string(stream)) {
            Ok(reply) if reply == "HEY\n" => {
                answered.fetch_add(1, Ordering::Relaxed);
            }
            _ => lost += 1,
        }
    }
    lost
}

#[test]
fn the_manual_shows_the_code_that_is_tested() {
    let (_header, code) = include_str!("shout.rs").split_once("\n\n").unwrap();
    let manual = include_str!("../../../docs/plugins.md");
    assert!(manual.contains(&code.replace("pub(crate)", "pub")));
}

#[test]
fn shutdowns_under_load_lose_nothing() {
    for _ in 0..10 {
        let config = settings().set("shout.port", free_address().port());
        let served = Embedded::try_start(config, async |app| Shout::open(app)).unwrap();
        let address = served.app.local_addr("shout").unwrap();
        let answered = AtomicUsize::new(0);
        let lost: usize = thread::scope(|scope| {
            let clients =
                [(); 16].map(|()| scope.spawn(|| shout_until_refused(address, &answered)));
            eventually("it is under load", || answered.load(Ordering::Relaxed) > 200);
            served.expect_clean();
            clients.map(|client| client.join().unwrap()).iter().sum()
        });
        assert_eq!(lost, 0);
    }
}
