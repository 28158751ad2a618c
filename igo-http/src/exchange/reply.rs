//! The wait for a handler's response, and what a shutdown adds to it.

use std::{
    fmt::Display,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    task::{Context, Poll, ready},
};

use axum::BoxError;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use hyper::{
    Response, StatusCode,
    body::Body,
    header::{CONNECTION, HeaderValue},
};
use igo_core::Stage;
use pin_project_lite::pin_project;

use super::{
    body::{ReplyBody, Source},
    detach::Detachable,
    stream::Ending,
};
use crate::server::Exchange;

pin_project! {
    #[project = HandlerProjection]
    pub(super) enum Handler<F, B: 'static> {
        /// The usual case, which allocates nothing.
        Inline { #[pin] future: F },
        Boxed { future: Detachable<Response<B>> },
        /// A probe.
        Own { future: BoxFuture<'static, Response<Bytes>> },
        /// The service panicked when it was called, or was never called.
        Nothing,
    }
}

/// What the reply needs to know of the request's method.
#[derive(Clone, Copy, Default)]
pub(super) struct Kind {
    pub(super) get: bool,
    pub(super) connect: bool,
}

pin_project! {
    pub(crate) struct Reply<F, B: 'static> {
        #[pin]
        handler: Handler<F, B>,
        // Passed on to the body. A request that is refused never has one.
        exchange: Option<Exchange>,
        kind: Kind,
    }
}

impl<F, B> Reply<F, B> {
    #[inline]
    pub(super) fn new(handler: Handler<F, B>, exchange: Exchange, kind: Kind) -> Self {
        Self { handler, exchange: Some(exchange), kind }
    }

    /// Tells an HTTP/2 peer that the request was never run, and is safe to send elsewhere.
    pub(super) fn refused() -> Self {
        Self { handler: Handler::Nothing, exchange: None, kind: Kind::default() }
    }
}

impl<F, B, E> Future for Reply<F, B>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: Body + Send + 'static,
    E: Into<BoxError>,
{
    type Output = Result<Response<ReplyBody<B>>, h2::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let (slot, kind) = (this.exchange, *this.kind);
        let polled = match this.handler.project() {
            HandlerProjection::Inline { future } => {
                catch_unwind(AssertUnwindSafe(|| future.poll(cx).map_err(Into::into)))
            }
            HandlerProjection::Boxed { future } => {
                catch_unwind(AssertUnwindSafe(|| Pin::new(future).poll(cx)))
            }
            HandlerProjection::Own { future } => {
                let response = ready!(future.as_mut().poll(cx));
                return Poll::Ready(finish(response, Source::own, slot, kind));
            }
            HandlerProjection::Nothing => Err(Box::new(()) as _),
        };
        Poll::Ready(match polled {
            Ok(Poll::Pending) => return Poll::Pending,
            Ok(Poll::Ready(Ok(response))) => {
                finish(response, |body| Source::App { body }, slot, kind)
            }
            Ok(Poll::Ready(Err(error))) => internal_error(&error, slot),
            Err(_) => internal_error(&"it panicked", slot),
        })
    }
}

#[cold]
fn internal_error<B: Body>(
    cause: &dyn Display,
    exchange: &mut Option<Exchange>,
) -> Result<Response<ReplyBody<B>>, h2::Error> {
    if let Some(exchange) = exchange {
        tracing::error!(target: "igo", "the handler of {} failed: {cause}", exchange.name());
    }
    let mut response = Response::new(Bytes::new());
    *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
    finish(response, Source::own, exchange, Kind::default())
}

#[inline(always)]
fn finish<T, B: Body>(
    response: Response<T>,
    into_source: impl FnOnce(T) -> Source<B>,
    exchange: &mut Option<Exchange>,
    kind: Kind,
) -> Result<Response<ReplyBody<B>>, h2::Error> {
    let exchange = exchange.take().ok_or(h2::Reason::REFUSED_STREAM)?;
    let (mut head, body) = response.into_parts();
    let (source, server) = (into_source(body), &exchange.connection.server);

    if head.status == StatusCode::SWITCHING_PROTOCOLS || kind.connect && head.status.is_success() {
        exchange.upgrade();
    } else if server.app.stage() >= Stage::Delaying && !exchange.http2 {
        head.headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    if server.settings.access_log {
        exchange.log_access(head.status);
    }
    let is_stream = source.size_hint().exact().is_none();
    let ending = if is_stream { Ending::of(&head, kind.get, server) } else { None };
    Ok(Response::from_parts(head, ReplyBody::new(source, ending, exchange)))
}
