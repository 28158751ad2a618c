//! The body of an HTTP/1 request, which tells its connection when it has ended.
//!
//! hyper does not say whether it waits for more of a body or for the next request. So a connection
//! can be parked after a body only if igo has seen that body's end.

use std::{
    pin::Pin,
    sync::{Arc, Weak},
    task::{Context, Poll, Waker, ready},
};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use super::{CURRENT, Connection, life::RequestNumber};

pub(crate) struct RequestBody {
    body: Incoming,
    /// Present until the body ends or fails.
    origin: Option<Origin>,
}

struct Origin {
    /// A body that a handler keeps must not keep its connection in the server's registry.
    connection: Weak<Connection>,
    request: RequestNumber,
}

impl RequestBody {
    /// Wraps the body of the request that has just begun on the current connection.
    pub(crate) fn new(body: Incoming) -> Self {
        let origin = CURRENT.try_with(|connection| Origin {
            connection: Arc::downgrade(connection),
            request: connection.lock().life.last_request(),
        });
        Self { body, origin: origin.ok() }
    }

    fn report_end(&mut self) {
        if let Some(origin) = self.origin.take()
            && let Some(connection) = origin.connection.upgrade()
        {
            connection.lock().life.body_ended(origin.request);
        }
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        match &frame {
            Some(Ok(frame)) if frame.is_data() && !self.body.is_end_stream() => {}
            // After an error, hyper's body ends as a whole one does.
            Some(Err(_)) => self.origin = None,
            Some(Ok(_)) | None => self.report_end(),
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for RequestBody {
    /// A small body arrives with its head, so one look finds its end even if no handler has read it.
    fn drop(&mut self) {
        if self.origin.is_some() {
            let _ = Pin::new(self).poll_frame(&mut Context::from_waker(Waker::noop()));
        }
    }
}
