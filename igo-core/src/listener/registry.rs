//! The listening sockets, registered by plugin name so that a reload can pass them on.

use std::{
    collections::BTreeMap,
    io, mem,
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

/// The sockets that this process inherited, by name. One that is no TCP listener is an error only
/// for a plugin that asks for it.
pub(crate) type Inherited = BTreeMap<String, io::Result<Listening>>;

#[derive(Debug, Default)]
pub(crate) struct Listeners {
    /// The inherited sockets that no plugin has claimed yet.
    inherited: Mutex<Inherited>,
    open: Mutex<BTreeMap<String, Open>>,
}

#[derive(Debug)]
struct Open {
    address: SocketAddr,
    /// The plugin's `Listener` owns the socket.
    listening: Weak<Listening>,
}

impl Listening {
    /// Whether this inherited socket is the one that the settings ask for.
    fn serves(&self, wanted: SocketAddr) -> bool {
        if self.activated {
            return true;
        }
        let Ok(actual) = self.socket.local_addr() else { return false };
        actual.ip() == wanted.ip() && (wanted.port() == 0 || actual.port() == wanted.port())
    }
}

impl Listeners {
    pub(crate) fn inheriting(inherited: Inherited) -> Self {
        Self { inherited: Mutex::new(inherited), open: Mutex::default() }
    }

    pub(crate) fn open(&self, name: &str, host: &str, port: u16) -> Result<Arc<Listening>> {
        let wanted = resolve(host, port).with_context(|| format!("cannot resolve {host:?}"))?;
        let inherited = self.inherited.lock().remove(name).transpose();
        let inherited = inherited.context("cannot use the inherited socket")?;
        // A socket on another address is closed before the new one is bound, since their ports may
        // be the same.
        let listening = match inherited.filter(|listening| listening.serves(wanted)) {
            Some(inherited) => inherited,
            None => Listening {
                socket: bind(wanted).with_context(|| format!("cannot listen on {wanted}"))?,
                activated: false,
                shared: AtomicBool::new(false),
            },
        };
        listening.socket.set_nonblocking(true)?;
        let address = listening.socket.local_addr()?;
        let listening = Arc::new(listening);
        let open = Open { address, listening: Arc::downgrade(&listening) };
        self.open.lock().insert(name.to_owned(), open);
        Ok(listening)
    }

    pub(crate) fn address(&self, name: &str) -> Option<SocketAddr> {
        self.open.lock().get(name).map(|open| open.address)
    }

    /// The listeners that their plugins still hold.
    pub(crate) fn live(&self) -> Vec<(String, Arc<Listening>)> {
        let mut live = Vec::new();
        for (name, open) in &*self.open.lock() {
            if let Some(listening) = open.listening.upgrade() {
                live.push((name.clone(), listening));
            }
        }
        live
    }

    /// Closes the inherited sockets that no plugin claimed, and returns their names.
    pub(crate) fn close_unclaimed(&self) -> Vec<String> {
        let unclaimed = mem::take(&mut *self.inherited.lock());
        unclaimed.into_keys().collect()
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
