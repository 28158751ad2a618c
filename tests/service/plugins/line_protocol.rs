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
            Ok(reply) if reply == "HEY\n" => _ = answered.fetch_add(1, Ordering::Relaxed),
            _ => lost += 1,
        }
    }
    lost
}

#[test]
fn the_manuals_line_protocol_plugin_loses_nothing_in_shutdowns_under_load() {
    let (_, code) = include_str!("shout.rs").split_once("\n\n").unwrap();
    assert!(include_str!("../../../docs/plugins.md").contains(&code.replace("pub(crate)", "pub")));
    for _ in 0..10 {
        let config = settings().set("shout.port", free_address().port());
        let served = Embedded::try_start(config, async |app| Shout::open(app)).unwrap();
        let (address, answered) = (served.app.local_addr("shout").unwrap(), AtomicUsize::new(0));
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
