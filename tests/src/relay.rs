//! A name or a virtual address in front of a server, and the ways in which it fails.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use socket2::{SockFilter, SockRef};

/// New connections go to the current target, and old ones stay where they are.
#[derive(Debug)]
pub struct Relay {
    /// Where it listens.
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Debug)]
struct State {
    target: SocketAddr,
    clients: Vec<Arc<Client>>,
}

#[derive(Debug)]
struct Client {
    socket: TcpStream,
    is_muted: AtomicBool,
}

impl Relay {
    /// Starts one.
    pub fn to(target: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let state = Arc::new(Mutex::new(State { target, clients: Vec::new() }));
        let address = listener.local_addr().unwrap();
        let weak = Arc::downgrade(&state);
        thread::spawn(move || accept(&listener, &weak));
        Self { address, state }
    }

    /// Sends later connections somewhere else.
    pub fn point_to(&self, target: SocketAddr) {
        self.state.lock().unwrap().target = target;
    }

    /// How many connections it has taken in all.
    pub fn connections(&self) -> usize {
        self.state.lock().unwrap().clients.len()
    }

    /// The open connections still acknowledge, and pass nothing on, as behind a stuck proxy.
    pub fn mute(&self) {
        for client in self.clients() {
            client.is_muted.store(true, Relaxed);
        }
    }

    /// The open connections ignore every packet, as those of a host that has died do.
    pub fn vanish(&self) {
        const DROP_THE_PACKET: u16 = 0x06;
        let filter = [SockFilter::new(DROP_THE_PACKET, 0, 0, 0)];
        for client in self.clients() {
            SockRef::from(&client.socket).attach_filter(&filter).unwrap();
        }
    }

    /// Closes the open connections.
    pub fn hang_up(&self) {
        for client in self.clients() {
            // The client may have closed it already.
            let _ = client.socket.shutdown(Shutdown::Both);
        }
    }

    fn clients(&self) -> Vec<Arc<Client>> {
        self.state.lock().unwrap().clients.clone()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.hang_up();
    }
}

/// Ends at the first connection that comes after the relay was dropped.
fn accept(listener: &TcpListener, state: &Weak<Mutex<State>>) {
    while let Ok((socket, _)) = listener.accept() {
        let Some(state) = state.upgrade() else { return };
        let mut state = state.lock().unwrap();
        let Ok(server) = TcpStream::connect(state.target) else { continue };
        socket.set_nodelay(true).unwrap();
        server.set_nodelay(true).unwrap();
        let client = Arc::new(Client { socket, is_muted: AtomicBool::new(false) });
        state.clients.push(client.clone());
        thread::spawn(move || {
            thread::scope(|scope| {
                scope.spawn(|| copy(&client, &client.socket, &server));
                copy(&client, &server, &client.socket);
            });
        });
    }
}

fn copy(client: &Client, mut from: &TcpStream, mut to: &TcpStream) {
    let mut bytes = [0; 16 << 10];
    while let Ok(count @ 1..) = from.read(&mut bytes) {
        if !client.is_muted.load(Relaxed) && to.write_all(&bytes[..count]).is_err() {
            break;
        }
    }
    // The other end may have closed it already.
    let _ = to.shutdown(Shutdown::Write);
}
