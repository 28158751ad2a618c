//! A blocking socket, with or without TLS.

use std::{
    io::{self, Read, Write},
    net::{Ipv4Addr, Shutdown, TcpStream},
    ops::Deref,
    sync::Arc,
};

use rustls::{ClientConfig, ClientConnection};

/// A server on this loopback address speaks TLS, with the [shared](crate::Certificates::shared)
/// certificate. So a test's clients need to know nothing but the address.
pub const TLS_HOST: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

/// Under TLS, reading fails if the server closes without `close_notify`.
#[derive(Debug)]
pub struct Stream {
    tcp: TcpStream,
    /// The session, if there is one.
    pub tls: Option<Box<ClientConnection>>,
}

impl Stream {
    /// With a `config`, this does the handshake.
    pub fn new(mut tcp: TcpStream, config: Option<Arc<ClientConfig>>) -> io::Result<Self> {
        let Some(config) = config else { return Ok(Self { tcp, tls: None }) };
        let mut tls = ClientConnection::new(config, "localhost".try_into().unwrap()).unwrap();
        while tls.is_handshaking() || tls.wants_write() {
            tls.complete_io(&mut tcp)?;
        }
        Ok(Self { tcp, tls: Some(Box::new(tls)) })
    }

    pub(crate) fn half_close(&mut self) -> io::Result<()> {
        if let Some(tls) = &mut self.tls {
            tls.send_close_notify();
        }
        self.flush()?;
        self.tcp.shutdown(Shutdown::Write)
    }
}

impl Deref for Stream {
    type Target = TcpStream;

    fn deref(&self) -> &TcpStream {
        &self.tcp
    }
}

impl Read for Stream {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        match &mut self.tls {
            Some(tls) => rustls::Stream::new(&mut **tls, &mut self.tcp).read(bytes),
            None => self.tcp.read(bytes),
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else { return self.tcp.write(bytes) };
        let taken = tls.writer().write(bytes)?;
        self.flush()?;
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        let Some(tls) = &mut self.tls else { return Ok(()) };
        while tls.wants_write() {
            tls.write_tls(&mut self.tcp)?;
        }
        Ok(())
    }
}
