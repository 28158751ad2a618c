//! HTTP/1.1 by hand, so that a test decides which bytes are sent when.

use std::{
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    net::{SocketAddr, TcpStream},
    sync::{Arc, LazyLock},
};

use rustls::ClientConfig;

use crate::{Certificates, PATIENCE, Stream, TLS_HOST};

/// One client connection.
#[derive(Debug)]
pub struct Wire(pub BufReader<Stream>);

/// A complete message.
#[derive(Debug, Default)]
pub struct Reply {
    /// Its status, or 0 if it is a request.
    pub status: u16,
    /// Its first line and headers, in lower case.
    pub head: String,
    /// Its body, unchunked.
    pub body: String,
}

/// The text of a request without a body, from a line such as `GET /hello`.
pub fn request(line: &str) -> String {
    format!("{line} HTTP/1.1\r\nhost: test\r\n\r\n")
}

/// One GET on a connection of its own.
#[track_caller]
pub fn get(address: SocketAddr, path: &str) -> Reply {
    Wire::connect(address).ask(&format!("GET {path}"))
}

/// One POST with a JSON body on a connection of its own.
#[track_caller]
pub fn post(address: SocketAddr, path: &str, json: &str) -> Reply {
    let mut wire = Wire::connect(address);
    let head = format!("POST {path} HTTP/1.1\r\nhost: test\r\ncontent-type: application/json");
    wire.send(format!("{head}\r\ncontent-length: {}\r\n\r\n{json}", json.len()));
    wire.reply().unwrap()
}

impl Wire {
    /// Connects, or says why not.
    pub fn try_connect(address: SocketAddr) -> io::Result<Self> {
        Self::over(TcpStream::connect(address)?)
    }

    /// Takes a connection from either side.
    pub fn over(stream: TcpStream) -> io::Result<Self> {
        static TRUSTING: LazyLock<Arc<ClientConfig>> =
            LazyLock::new(|| Certificates::client(Certificates::shared(), None).into());
        let is_secure = stream.peer_addr().is_ok_and(|peer| peer.ip() == TLS_HOST);
        let config = if is_secure { Some(TRUSTING.clone()) } else { None };
        Self::with(stream, config)
    }

    /// Takes a connection, and speaks TLS on it only if there is a `config`.
    pub fn with(stream: TcpStream, config: Option<Arc<ClientConfig>>) -> io::Result<Self> {
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_nodelay(true)?;
        Ok(Self(BufReader::new(Stream::new(stream, config)?)))
    }

    /// Connects.
    #[track_caller]
    pub fn connect(address: SocketAddr) -> Self {
        Self::try_connect(address).unwrap()
    }

    /// Connects and sends a [`request`].
    #[track_caller]
    pub fn asking(address: SocketAddr, line: &str) -> Self {
        let mut wire = Self::connect(address);
        wire.send(request(line));
        wire
    }

    /// Sends bytes as they are.
    #[track_caller]
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.try_send(bytes).unwrap();
    }

    /// The same, or says why not.
    pub fn try_send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())
    }

    /// Sends a [`request`] and reads the reply.
    #[track_caller]
    pub fn ask(&mut self, line: &str) -> Reply {
        self.send(request(line));
        self.reply().unwrap()
    }

    /// Reads a whole message. One that is cut short is an error.
    pub fn reply(&mut self) -> io::Result<Reply> {
        let mut reply = self.head()?;
        if reply.head.contains("transfer-encoding: chunked") {
            while let Some(chunk) = self.chunk()? {
                reply.body += &chunk;
            }
        } else if let Some((_, rest)) = reply.head.split_once("content-length: ") {
            let length = rest.lines().next().unwrap().parse().unwrap();
            reply.body = self.text(length)?;
        }
        Ok(reply)
    }

    /// Reads a message up to its body.
    pub fn head(&mut self) -> io::Result<Reply> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head += &self.line()?.to_lowercase();
        }
        let status = head.split(' ').nth(1).and_then(|code| code.parse().ok()).unwrap_or(0);
        Ok(Reply { status, head, body: String::new() })
    }

    /// Reads one chunk, or the body's clean end.
    pub fn chunk(&mut self) -> io::Result<Option<String>> {
        let length = usize::from_str_radix(self.line()?.trim(), 16).unwrap();
        let chunk = self.text(length)?;
        self.line()?;
        Ok(if length == 0 { None } else { Some(chunk) })
    }

    /// Reads exactly this many bytes.
    pub fn bytes(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// The same, but gives `None` if the server closes or resets the connection first.
    #[track_caller]
    pub fn bytes_until_close(&mut self, length: usize) -> Option<Vec<u8>> {
        let read = self.bytes(length);
        let gave_up = read.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        assert!(!gave_up, "the server neither sends nor closes");
        read.ok()
    }

    /// Connects, and begins a request to `/count` that stays in flight until it is finished.
    #[track_caller]
    pub fn uploading(address: SocketAddr) -> Self {
        let mut wire = Self::connect(address);
        wire.send("POST /count HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: 1\r\n\r\n");
        assert_eq!(wire.head().unwrap().status, 100);
        wire
    }

    /// Finishes the request of [`uploading`](Self::uploading), checks the reply and closes.
    #[track_caller]
    pub fn finish_upload(mut self) {
        self.send("x");
        assert_eq!(self.reply().unwrap().body, "1");
    }

    /// Closes the sending half, as `nc` does at the end of its input.
    #[track_caller]
    pub fn half_close(&mut self) {
        self.0.get_mut().half_close().unwrap();
    }

    /// Connects, and completes a WebSocket handshake.
    #[track_caller]
    pub fn upgraded(address: SocketAddr, path: &str) -> Self {
        let mut wire = Self::connect(address);
        wire.send(format!(
            "GET {path} HTTP/1.1\r\nconnection: upgrade\r\nupgrade: websocket\r\n\
             sec-websocket-version: 13\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
        ));
        assert_eq!(wire.head().unwrap().status, 101);
        wire
    }

    /// Waits for the server to close with a FIN, and with nothing more to say.
    #[track_caller]
    pub fn expect_close(mut self) {
        assert_eq!(io::read_to_string(&mut self.0).unwrap(), "");
    }

    fn text(&mut self, length: usize) -> io::Result<String> {
        Ok(String::from_utf8(self.bytes(length)?).unwrap())
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        if line.ends_with('\n') { Ok(line) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }
}

impl Reply {
    /// Whether the server will close the connection after it.
    pub fn says_close(&self) -> bool {
        self.head.contains("connection: close")
    }
}
