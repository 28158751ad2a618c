//! HTTP/2 by hand, so that a test decides which frames are sent when.

use std::net::SocketAddr;

use crate::Wire;

// The flags of a frame. The first two are one bit, whose meaning depends on the frame's kind.
const END_STREAM: u8 = 0b001;
const ACKNOWLEDGE: u8 = 0b001;
const END_HEADERS: u8 = 0b100;

// The bytes that stand for entries of HPACK's static table. The first two are followed by a value.
const METHOD: u8 = 0x02;
const PATH: u8 = 0x04;
const SCHEME_IS_HTTP: u8 = 0x86;

/// The kinds of frame, with their numbers on the wire.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "RFC 9113 names them")]
pub enum Kind {
    Data = 0,
    Headers = 1,
    Reset = 3,
    Settings = 4,
    Ping = 6,
    GoAway = 7,
    WindowUpdate = 8,
}

/// One frame from the server.
#[derive(Debug)]
pub struct Frame {
    kind: u8,
    /// Whether the frame ends its stream, or acknowledges a ping or settings.
    pub is_last: bool,
    /// The stream's id, or 0 for the connection.
    pub stream: u32,
    /// What follows the frame's header.
    pub payload: Vec<u8>,
}

impl Frame {
    /// Whether the frame is of this kind.
    pub fn is(&self, kind: Kind) -> bool {
        self.kind == kind as u8
    }
}

/// A client that sends only the frames that it is told to.
#[derive(Debug)]
pub struct Frames(pub Wire);

impl Frames {
    /// Connects, and exchanges settings.
    #[track_caller]
    pub fn connect(address: SocketAddr) -> Self {
        let mut wire = Wire::connect(address);
        wire.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
        let mut frames = Self(wire);
        frames.send(Kind::Settings, 0, 0, &[]);
        frames.next(Kind::Settings);
        frames.send(Kind::Settings, ACKNOWLEDGE, 0, &[]);
        frames
    }

    /// Sends one frame.
    #[track_caller]
    pub fn send(&mut self, kind: Kind, flags: u8, stream: u32, payload: &[u8]) {
        let header = [0, 0, payload.len() as u8, kind as u8, flags];
        self.0.send([&header[..], &stream.to_be_bytes(), payload].concat());
    }

    /// Sends a request without a body, from a line such as `GET /hello`.
    #[track_caller]
    pub fn ask(&mut self, stream: u32, line: &str) {
        self.upload(stream, line, &[]);
    }

    /// The same with a body, of which each chunk is one frame.
    #[track_caller]
    pub fn upload(&mut self, stream: u32, line: &str, chunks: &[&[u8]]) {
        let (method, path) = line.split_once(' ').unwrap();
        let field = |name: u8, value: &str| [&[name, value.len() as u8], value.as_bytes()].concat();
        let fields = [field(METHOD, method), vec![SCHEME_IS_HTTP], field(PATH, path)].concat();
        let flags = if chunks.is_empty() { END_HEADERS | END_STREAM } else { END_HEADERS };
        self.send(Kind::Headers, flags, stream, &fields);
        for (index, chunk) in chunks.iter().enumerate() {
            let flags = if index + 1 == chunks.len() { END_STREAM } else { 0 };
            self.send(Kind::Data, flags, stream, chunk);
        }
    }

    /// Gives up on a stream, as a client does when a call times out.
    #[track_caller]
    pub fn cancel(&mut self, stream: u32) {
        const CANCEL: u32 = 8;
        self.send(Kind::Reset, 0, stream, &CANCEL.to_be_bytes());
    }

    /// Lets the server send this many more bytes on a stream, or with 0 on the connection.
    #[track_caller]
    pub fn allow(&mut self, stream: u32, bytes: u32) {
        self.send(Kind::WindowUpdate, 0, stream, &bytes.to_be_bytes());
    }

    /// The next frame, or `None` once the server has closed the connection.
    pub fn read(&mut self) -> Option<Frame> {
        let header = self.0.bytes_until_close(9)?;
        let length = u16::from_be_bytes([header[1], header[2]]);
        let payload = self.0.bytes_until_close(length.into())?;
        let is_last = header[4] & (END_STREAM | ACKNOWLEDGE) != 0;
        let stream = u32::from_be_bytes(header[5..].try_into().unwrap());
        Some(Frame { kind: header[3], is_last, stream, payload })
    }

    /// The next frame of this kind. Others are passed over.
    #[track_caller]
    pub fn next(&mut self, kind: Kind) -> Frame {
        while let Some(frame) = self.read() {
            if frame.is(kind) {
                return frame;
            }
        }
        panic!("the connection closed before a {kind:?} frame")
    }
}
