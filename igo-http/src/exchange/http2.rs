//! What HTTP/2 needs beyond HTTP/1: refusing streams, ending gRPC calls, and tracking a response
//! while it waits for flow control.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use axum::BoxError;
use bytes::{Buf, Bytes};
use hyper::{
    Method, Request, Response,
    body::{Body, Frame, Incoming, SizeHint},
    header::CONTENT_LENGTH,
    service::Service,
};
use pin_project_lite::pin_project;

use super::{
    Dispatch, HttpService,
    body::{ReplyBody, Source},
    call::Call,
    reply::Reply,
};
use crate::{
    connection::Queued,
    grpc::{self, Status},
};

/// What hyper calls for each stream of one connection.
pub(crate) struct DispatchStreams<S> {
    dispatch: Dispatch<S>,
}

impl<S> DispatchStreams<S> {
    pub(crate) fn new(dispatch: Dispatch<S>) -> Self {
        Self { dispatch }
    }
}

impl<S: HttpService> Service<Request<Incoming>> for DispatchStreams<S> {
    type Response = Response<StreamBody<S::Body>>;
    type Error = h2::Error;
    type Future = StreamReply<S::Future, S::Body>;

    fn call(&self, request: Request<Incoming>) -> Self::Future {
        let is_head = request.method() == Method::HEAD;
        let (reply, call) = if self.dispatch.connection.refuses_streams() {
            (Reply::refused(), None)
        } else if grpc::is_grpc(request.headers()) {
            let (reply, observation) = self.dispatch.grpc_call(request);
            (reply, Some(Call::new(observation)))
        } else {
            (self.dispatch.call(request), None)
        };
        StreamReply { reply, is_head, call }
    }
}

pin_project! {
    pub(crate) struct StreamReply<F, B: 'static> {
        #[pin]
        reply: Reply<F, B>,
        is_head: bool,
        call: Option<Call>,
    }
}

impl<F, B, E> Future for StreamReply<F, B>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: Body<Data = Bytes> + Send + 'static,
    E: Into<BoxError>,
{
    type Output = Result<Response<StreamBody<B>>, h2::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let mut response = match this.reply.as_mut().poll(cx) {
            Poll::Ready(response) => response?,
            Poll::Pending => {
                let (Some(call), Some(exchange)) = (&mut *this.call, this.reply.exchange()) else {
                    return Poll::Pending;
                };
                ready!(call.poll_end(exchange, cx));
                grpc::unavailable(ReplyBody::new(Source::own(Bytes::new()), None, exchange.clone()))
            }
        };
        // hyper leaves out the body of a reply to HEAD only in HTTP/1.
        if *this.is_head
            && let Some(length @ 1..) = response.body().size_hint().exact()
        {
            response.headers_mut().entry(CONTENT_LENGTH).or_insert(length.into());
        }
        if let Some(call) = this.call {
            call.record_status(|| Status::in_head(&response));
        }
        let mut call = this.call.take().filter(|_| grpc::is_grpc(response.headers()));
        if let Some(call) = &mut call {
            call.on_drain = response.extensions().get().copied();
        }
        Poll::Ready(Ok(response.map(|body| StreamBody { body, is_withheld: *this.is_head, call })))
    }
}

pin_project! {
    pub(crate) struct StreamBody<B> {
        #[pin]
        body: ReplyBody<B>,
        // The request was a HEAD.
        is_withheld: bool,
        call: Option<Call>,
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>>> Body for StreamBody<B> {
    type Data = Chunk;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<NextFrame>> {
        let next = ready!(self.as_mut().poll_next(cx));
        if let Some(call) = self.project().call {
            call.record_status(|| status_after(next.as_ref()));
        }
        Poll::Ready(next)
    }

    fn is_end_stream(&self) -> bool {
        self.is_withheld || self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

type NextFrame = Result<Frame<Chunk>, BoxError>;

impl<B: Body<Data = Bytes, Error: Into<BoxError>>> StreamBody<B> {
    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<NextFrame>> {
        // This ends the call, since hyper asks for nothing more after trailers.
        let unavailable = || Poll::Ready(Some(Ok(Frame::trailers(grpc::unavailable_trailers()))));
        let mut this = self.project();
        if this.call.as_ref().is_some_and(|call| call.must_end(this.body.exchange())) {
            return unavailable();
        }

        let polled = this.body.as_mut().poll_frame(cx);
        let exchange = this.body.exchange();
        match polled {
            Poll::Ready(Some(Ok(frame))) => {
                if let (Some(call), Some(bytes)) = (this.call, frame.data_ref()) {
                    call.pass(bytes);
                }
                let frame = frame.map_data(|bytes| Chunk { bytes, queued: exchange.queue_chunk() });
                Poll::Ready(Some(Ok(frame)))
            }
            // hyper resets the stream, and passes the error on to nobody.
            Poll::Ready(Some(Err(error))) => {
                let error = error.into();
                exchange.connection.log_failed_response(&exchange.name(), &*error);
                Poll::Ready(Some(Err(error)))
            }
            Poll::Ready(None) => Poll::Ready(None),
            Poll::Pending => {
                let Some(call) = this.call else { return Poll::Pending };
                ready!(call.poll_end(exchange, cx));
                unavailable()
            }
        }
    }
}

/// The status of a gRPC call whose body has given `next`, or `None` if the call goes on.
fn status_after(next: Option<&NextFrame>) -> Option<Status> {
    match next {
        Some(Ok(frame)) => {
            Some(Status::in_headers(frame.trailers_ref()?).unwrap_or(Status::UNKNOWN))
        }
        Some(Err(_)) => Some(Status::INTERNAL),
        None => Some(Status::UNKNOWN),
    }
}

/// A chunk of a response, which keeps its request in flight. That is needed because hyper drops the
/// body while its chunks are still waiting for flow control.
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
