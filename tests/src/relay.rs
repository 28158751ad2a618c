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
        let (address, weak) = (listener.local_addr().unwrap(), Arc::downgrade(&state));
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
        self.each_client(|client| client.is_muted.store(true, Relaxed));
    }

    /// The open connections ignore every packet, as those of a host that has died do.
    pub fn vanish(&self) {
        const DROP_THE_PACKET: u16 = 0x06;
        let filter = [SockFilter::new(DROP_THE_PACKET, 0, 0, 0)];
        self.each_client(|client| SockRef::from(&client.socket).attach_filter(&filter).unwrap());
    }

    /// Closes the open connections.
    pub fn hang_up(&self) {
        self.each_client(|client| drop(client.socket.shutdown(Shutdown::Both)));
    }

    fn each_client(&self, visit: impl Fn(&Client)) {
        self.state.lock().unwrap().clients.iter().for_each(|client| visit(client));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.hang_up();
    }
}

fn accept(listener: &TcpListener, state: &Weak<Mutex<State>>) {
    while let (Ok((socket, _)), Some(state)) = (listener.accept(), state.upgrade()) {
        let mut state = state.lock().unwrap();
        let Ok(server) = TcpStream::connect(state.target) else { continue };
        [&socket, &server].iter().for_each(|end| end.set_nodelay(true).unwrap());
        let client = Arc::new(Client { socket, is_muted: AtomicBool::new(false) });
        state.clients.push(client.clone());
        let (same_client, same_server) = (client.clone(), server.try_clone().unwrap());
        thread::spawn(move || copy(&client, &client.socket, &server));
        thread::spawn(move || copy(&same_client, &same_server, &same_client.socket));
    }
}

fn copy(client: &Client, mut from: &TcpStream, mut to: &TcpStream) {
    let mut bytes = [0; 16 << 10];
    while let Ok(count @ 1..) = from.read(&mut bytes) {
        if !client.is_muted.load(Relaxed) && to.write_all(&bytes[..count]).is_err() {
            break;
        }
    }
    let _already_closed = to.shutdown(Shutdown::Write);
}
