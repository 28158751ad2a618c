//! What HTTP/2 needs beyond HTTP/1: refusing streams, and following a reply through flow control.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::{Buf, Bytes};
use futures_util::{TryFutureExt, future::MapOk};
use hyper::{
    Method, Request, Response,
    body::{Body, Frame, Incoming, SizeHint},
    header::CONTENT_LENGTH,
    service::Service,
};
use pin_project_lite::pin_project;

use super::{Dispatch, HttpService, body::ReplyBody, reply::Reply};
use crate::connection::Queued;

/// What hyper calls for each stream of one connection.
pub(crate) struct DispatchStreams<S>(pub(crate) Dispatch<S>);

type Wrap<B> = fn(Response<ReplyBody<B>>) -> Response<StreamBody<B>>;

impl<S: HttpService> Service<Request<Incoming>> for DispatchStreams<S> {
    type Response = Response<StreamBody<S::Body>>;
    type Error = h2::Error;
    type Future = MapOk<Reply<S::Future, S::Body>, Wrap<S::Body>>;

    fn call(&self, request: Request<Incoming>) -> Self::Future {
        let wrap: Wrap<_> = if request.method() == Method::HEAD { without_body } else { with_body };
        let refuses = self.0.connection.refuses_streams();
        if refuses { Reply::refused() } else { self.0.call(request) }.map_ok(wrap)
    }
}

fn with_body<B>(response: Response<ReplyBody<B>>) -> Response<StreamBody<B>> {
    response.map(|body| StreamBody { body, is_withheld: false })
}

/// hyper leaves out the body of a reply to HEAD only in HTTP/1.
fn without_body<B: Body<Data = Bytes>>(
    mut response: Response<ReplyBody<B>>,
) -> Response<StreamBody<B>> {
    if let Some(length @ 1..) = response.body().size_hint().exact() {
        response.headers_mut().entry(CONTENT_LENGTH).or_insert(length.into());
    }
    response.map(|body| StreamBody { body, is_withheld: true })
}

pin_project! {
    pub(crate) struct StreamBody<B> {
        #[pin]
        body: ReplyBody<B>,
        is_withheld: bool,
    }
}

impl<B: Body<Data = Bytes>> Body for StreamBody<B> {
    type Data = Chunk;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Chunk>, B::Error>>> {
        let mut body = self.project().body;
        let polled = body.as_mut().poll_frame(cx);
        let chunk = |bytes| Chunk { bytes, queued: body.exchange().queue_chunk() };
        polled.map_ok(|frame| frame.map_data(chunk))
    }

    fn is_end_stream(&self) -> bool {
        self.is_withheld || self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// hyper drops the body while its chunks still wait for flow control, so each holds the exchange.
pub(crate) struct Chunk {
    bytes: Bytes,
    queued: Queued,
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
        if !self.bytes.is_empty() {
            self.queued.made_progress();
        }
    }
}
