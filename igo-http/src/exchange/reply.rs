//! The future that waits for a handler's response, and adjusts the response during a shutdown.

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
    Method, Response, StatusCode, Version,
    body::Body,
    header::{CONNECTION, HeaderValue},
};
use igo_core::Stage;
use pin_project_lite::pin_project;

use super::{
    body::{ReplyBody, Source},
    detach::Detachable,
    observer::Observation,
    stream::EndOnDrain,
};
use crate::connection::Exchange;

pin_project! {
    #[project = HandlerProjection]
    pub(super) enum Handler<F, B: 'static> {
        /// The usual case, which allocates nothing.
        Inline { #[pin] future: F },
        Boxed { future: Detachable<Response<B>> },
        /// igo answers by itself, as it does a probe.
        Own { future: BoxFuture<'static, Response<Bytes>> },
        /// The service panicked when it was called, or was never called.
        Nothing,
    }
}

/// What the reply needs to know of the request's method.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MethodKind {
    Get,
    Connect,
    Other,
}

impl MethodKind {
    #[inline]
    pub(super) fn of(method: &Method) -> Self {
        match *method {
            Method::GET => Self::Get,
            Method::CONNECT => Self::Connect,
            _ => Self::Other,
        }
    }
}

pin_project! {
    pub(crate) struct Reply<F, B: 'static> {
        #[pin]
        handler: Handler<F, B>,
        // Passed on to the body. A request that is refused never has one.
        exchange: Option<Exchange>,
        kind: MethodKind,
        // Present until the response, if the server observes its requests.
        observation: Option<Box<Observation>>,
    }

    impl<F, B: 'static> PinnedDrop for Reply<F, B> {
        fn drop(this: Pin<&mut Self>) {
            if this.observation.is_some() {
                this.abandon_observed();
            }
        }
    }
}

impl<F, B> Reply<F, B> {
    #[inline]
    pub(super) fn new(handler: Handler<F, B>, exchange: Exchange, kind: MethodKind) -> Self {
        Self { handler, exchange: Some(exchange), kind, observation: None }
    }

    /// From now on the handler runs in the observation's span.
    pub(super) fn observe_with(&mut self, observation: Box<Observation>) {
        self.observation = Some(observation);
    }

    /// Drops the handler inside its span, so that one which outlives its client keeps the span.
    #[cold]
    fn abandon_observed(self: Pin<&mut Self>) {
        let mut this = self.project();
        let Some(observation) = this.observation.take() else { return };
        let _entered = observation.span().enter();
        this.handler.set(Handler::Nothing);
        observation.dropped();
    }

    pub(super) fn exchange(&self) -> Option<&Exchange> {
        self.exchange.as_ref()
    }

    /// Tells an HTTP/2 peer that the request was never run, and is safe to send elsewhere.
    pub(super) fn refused() -> Self {
        let handler = Handler::Nothing;
        Self { handler, exchange: None, kind: MethodKind::Other, observation: None }
    }
}

impl<F, B, E> Future for Reply<F, B>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: Body + Send + 'static,
    E: Into<BoxError>,
{
    type Output = Answer<B>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Answer<B>> {
        if self.observation.is_some() {
            return self.poll_observed(cx);
        }
        let this = self.project();
        this.handler.poll_answer(cx, this.exchange, *this.kind)
    }
}

impl<F, B, E> Reply<F, B>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: Body + Send + 'static,
    E: Into<BoxError>,
{
    #[inline(never)]
    fn poll_observed(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Answer<B>> {
        let mut this = self.project();
        let observation = this.observation.as_ref().expect("the caller has checked");
        let entered = observation.span().enter();
        let mut polled = this.handler.as_mut().poll_answer(cx, this.exchange, *this.kind);
        let Poll::Ready(answer) = &mut polled else { return polled };
        // The handler's future may log when it is dropped.
        this.handler.set(Handler::Nothing);
        match answer {
            Ok(response) => observation.answered(response),
            Err(_) => observation.dropped(),
        }
        drop(entered);
        *this.observation = None;
        polled
    }
}

impl<F, B, E> Handler<F, B>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: Body + Send + 'static,
    E: Into<BoxError>,
{
    #[inline(always)]
    fn poll_answer(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        exchange: &mut Option<Exchange>,
        kind: MethodKind,
    ) -> Poll<Answer<B>> {
        let poll = || match self.project() {
            HandlerProjection::Inline { future } => match ready!(future.poll(cx)) {
                Ok(response) => Poll::Ready(finish(response, Source::app, exchange, kind)),
                Err(error) => Poll::Ready(internal_error(&error.into(), exchange)),
            },
            HandlerProjection::Boxed { future } => poll_boxed(future, cx, exchange, kind),
            HandlerProjection::Own { future } => poll_own(future, cx, exchange),
            HandlerProjection::Nothing => Poll::Ready(internal_error(&"it panicked", exchange)),
        };
        catch_unwind(AssertUnwindSafe(poll))
            .unwrap_or_else(|_| Poll::Ready(internal_error(&"it panicked", exchange)))
    }
}

type Answer<B> = Result<Response<ReplyBody<B>>, h2::Error>;

#[inline(never)]
fn poll_boxed<B: Body>(
    future: &mut Detachable<Response<B>>,
    cx: &mut Context<'_>,
    exchange: &mut Option<Exchange>,
    kind: MethodKind,
) -> Poll<Answer<B>> {
    Poll::Ready(match ready!(Pin::new(future).poll(cx)) {
        Ok(response) => finish(response, Source::app, exchange, kind),
        Err(error) => internal_error(&error, exchange),
    })
}

#[inline(never)]
fn poll_own<B: Body>(
    future: &mut BoxFuture<'static, Response<Bytes>>,
    cx: &mut Context<'_>,
    exchange: &mut Option<Exchange>,
) -> Poll<Answer<B>> {
    let response = ready!(future.as_mut().poll(cx));
    Poll::Ready(finish(response, Source::own, exchange, MethodKind::Other))
}

#[cold]
fn internal_error<B: Body>(cause: &dyn Display, exchange: &mut Option<Exchange>) -> Answer<B> {
    if let Some(exchange) = exchange {
        tracing::error!(target: "igo", "the handler of {} failed: {cause}", exchange.name());
    }
    let mut response = Response::new(Bytes::new());
    *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
    finish(response, Source::own, exchange, MethodKind::Other)
}

/// hyper adds `keep-alive` to any response to an HTTP/1.0 client that asked for it, even if the
/// response says `Connection: close`. Marking the response itself as HTTP/1.0 prevents that.
#[cold]
fn suppress_keep_alive_on_close<T>(response: &mut Response<T>) {
    let header = response.headers().get(CONNECTION);
    if header.is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"close")) {
        *response.version_mut() = Version::HTTP_10;
    }
}

/// Adjusts a response to the app's stage, and passes the exchange on to its body.
#[inline(always)]
fn finish<T, B: Body>(
    mut response: Response<T>,
    into_source: impl FnOnce(T) -> Source<B>,
    exchange: &mut Option<Exchange>,
    kind: MethodKind,
) -> Answer<B> {
    let exchange = exchange.take().ok_or(h2::Reason::REFUSED_STREAM)?;
    exchange.answered();
    let server = &exchange.connection.server;
    let status = response.status();
    let opens_tunnel = kind == MethodKind::Connect && status.is_success();
    if status == StatusCode::SWITCHING_PROTOCOLS || opens_tunnel {
        exchange.upgrade();
    } else if server.app.stage() >= Stage::Delaying && exchange.version != Version::HTTP_2 {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    if exchange.version == Version::HTTP_10 {
        suppress_keep_alive_on_close(&mut response);
    }
    let (head, body) = response.into_parts();
    let source = into_source(body);
    let is_stream = source.size_hint().exact().is_none();
    let answers_get = kind == MethodKind::Get;
    let end_on_drain = if is_stream { EndOnDrain::of(&head, answers_get, server) } else { None };
    Ok(Response::from_parts(head, ReplyBody::new(source, end_on_drain, exchange)))
}
