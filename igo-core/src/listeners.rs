//! The listening sockets, registered by plugin name so that a reload can pass them on.

use std::{
    collections::BTreeMap,
    io,
    net::{SocketAddr, TcpListener, ToSocketAddrs},
    sync::{Arc, Weak, atomic::AtomicBool},
};

use anyhow::Context;
use parking_lot::Mutex;
use socket2::{Domain, Socket, Type};

use crate::Result;

/// The kernel lowers this to its own limit, `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

#[derive(Debug)]
pub(crate) struct Listening {
    pub(crate) socket: TcpListener,
    /// The socket comes from systemd's socket activation, so it outlives our processes and
    /// overrides the address in the settings.
    pub(crate) activated: bool,
    /// The other side of a reload accepts on it.
    pub(crate) shared: AtomicBool,
}

#[derive(Debug, Default)]
pub(crate) struct Listeners {
    /// Sockets that this process inherited, and that no plugin has claimed yet.
    inherited: Mutex<BTreeMap<String, Listening>>,
    open: Mutex<BTreeMap<String, (SocketAddr, Weak<Listening>)>>,
}

impl Listeners {
    pub(crate) fn inheriting(inherited: BTreeMap<String, Listening>) -> Self {
        Self { inherited: Mutex::new(inherited), open: Mutex::default() }
    }

    pub(crate) fn open(&self, name: &str, host: &str, port: u16) -> Result<Arc<Listening>> {
        let wanted = resolve(host, port).with_context(|| format!("cannot resolve {host:?}"))?;
        let fits = |old: &Listening| {
            let same = |at: SocketAddr| at.ip() == wanted.ip() && (port == 0 || at.port() == port);
            old.activated || old.socket.local_addr().is_ok_and(same)
        };
        let listening = match self.inherited.lock().remove(name).filter(fits) {
            Some(inherited) => inherited,
            None => Listening {
                socket: bind(wanted).with_context(|| format!("cannot listen on {wanted}"))?,
                activated: false,
                shared: AtomicBool::new(false),
            },
        };
        listening.socket.set_nonblocking(true)?;
        let address = listening.socket.local_addr().context("not a TCP socket")?;
        let listening = Arc::new(listening);
        self.open.lock().insert(name.to_owned(), (address, Arc::downgrade(&listening)));
        Ok(listening)
    }

    pub(crate) fn address(&self, name: &str) -> Option<SocketAddr> {
        self.open.lock().get(name).map(|(address, _)| *address)
    }

    /// The listeners that their plugins still hold.
    pub(crate) fn live(&self) -> Vec<(String, Arc<Listening>)> {
        let open = self.open.lock();
        open.iter().filter_map(|(name, (_, weak))| Some((name.clone(), weak.upgrade()?))).collect()
    }

    /// Closes the inherited sockets that no plugin claimed, and returns their names.
    pub(crate) fn close_unclaimed(&self) -> Vec<String> {
        std::mem::take(&mut *self.inherited.lock()).into_keys().collect()
    }
}

fn resolve(host: &str, port: u16) -> io::Result<SocketAddr> {
    let mut found = (host.trim_matches(['[', ']']), port).to_socket_addrs()?;
    found.next().ok_or_else(|| io::ErrorKind::NotFound.into())
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // The previous process's connections in TIME_WAIT must not prevent binding the port.
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}
