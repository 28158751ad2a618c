//! What the server assumes of hyper, and hyper does not document.
//!
//! A flush tells igo that a reply has left hyper for the kernel. That holds only while hyper flushes
//! after it has emptied its own buffer, and never before.

use std::{
    convert::Infallible,
    io,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::Duration,
};

use axum::body::Body;
use hyper::{
    Response,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const BODY: &str = "the body of the reply, and its end";

/// A socket that takes three bytes at every other attempt, and records what it had at each flush.
#[derive(Default)]
struct Narrow {
    input: &'static [u8],
    is_full: bool,
    written: Vec<u8>,
    flushes: Arc<Mutex<Vec<Vec<u8>>>>,
}

impl AsyncRead for Narrow {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let count = self.input.len().min(buffer.remaining());
        if count == 0 {
            return Poll::Pending;
        }
        buffer.put_slice(self.input.split_off(..count).unwrap());
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Narrow {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.is_full = !self.is_full;
        if self.is_full {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let taken = &bytes[..bytes.len().min(3)];
        self.written.extend(taken);
        Poll::Ready(Ok(taken.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.flushes.lock().unwrap().push(self.written.clone());
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// Serves `input` until nothing more happens, and gives what had been written at each flush.
async fn flushes(input: &'static [u8]) -> Vec<Vec<u8>> {
    let socket = Narrow { input, ..Narrow::default() };
    let flushes = socket.flushes.clone();
    let socket = TokioIo::new(socket);
    let service = service_fn(async |_| Ok::<_, Infallible>(Response::new(Body::from(BODY))));
    if input.starts_with(b"PRI") {
        tokio::spawn(http2::Builder::new(TokioExecutor::new()).serve_connection(socket, service));
    } else {
        tokio::spawn(http1::Builder::new().serve_connection(socket, service));
    }
    // The paused clock moves only once every task is idle.
    tokio::time::sleep(Duration::from_secs(1)).await;
    let flushes = flushes.lock().unwrap().clone();
    assert!(flushes.last().unwrap().ends_with(BODY.as_bytes()), "no flush follows the reply");
    flushes
}

#[tokio::test(start_paused = true)]
async fn http_1_flushes_only_when_the_whole_reply_is_written() {
    for written in flushes(b"GET / HTTP/1.1\r\n\r\n").await {
        assert!(written.is_empty() || written.ends_with(BODY.as_bytes()), "{written:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn http_2_flushes_only_between_frames() {
    // The preface, empty settings, and `GET /` on stream 1.
    let input = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0\
                  \0\0\x03\x01\x05\0\0\0\x01\x82\x86\x84";
    for written in flushes(input).await {
        // A frame has a header of nine bytes, which begins with three for the payload's length.
        let mut end = 0;
        while let Some(&[_, high, low]) = written.get(end..end + 3) {
            end += 9 + usize::from(u16::from_be_bytes([high, low]));
        }
        assert_eq!(end, written.len());
    }
}
