//! Passes each request from hyper to the user's service, and the response back.

mod body;
mod call;
mod call_observation;
mod detach;
mod host;
mod http2;
mod observer;
mod reply;
mod request_id;
mod request_span;
mod route;
mod stream;

use std::{
    cell::RefCell,
    future, mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    task::{Context, Poll, Waker},
};

use axum::BoxError;
use bytes::Bytes;
use futures_util::{FutureExt, TryFutureExt};
use hyper::{
    Request, Response,
    body::{Body, Incoming},
};
use tower::{Service, ServiceExt};

use self::{
    body::ReplyBody,
    call_observation::CallObservation,
    detach::Detachable,
    observer::Observation,
    reply::{Handler, MethodKind, Reply},
};
pub(crate) use self::{http2::DispatchStreams, observer::Observer};
pub use self::{request_id::RequestId, route::RecordRoute, stream::OnDrain};
use crate::{
    connection::{Connection, Exchange},
    probes::Probe,
};

/// Any tower service from hyper's requests to responses with a body of `Bytes`, such as an axum
/// `Router` with or without layers around it. There is nothing to implement.
pub trait HttpService:
    Service<
        Request<Incoming>,
        Response = Response<Self::Body>,
        Error: Into<BoxError> + Send,
        Future: Send,
    > + Clone
    + Send
    + 'static
{
    /// The body of its responses.
    type Body: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static;
}

impl<S, B> HttpService for S
where
    S: Service<
            Request<Incoming>,
            Response = Response<B>,
            Error: Into<BoxError> + Send,
            Future: Send,
        >,
    S: Clone + Send + 'static,
    B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Body = B;
}

/// What hyper calls for each request of one connection.
pub(crate) struct Dispatch<S> {
    connection: Arc<Connection>,
    /// One clone of the service per connection, so that it is not cloned for each request.
    service: RefCell<S>,
    observer: Option<Arc<Observer>>,
}

impl<S: HttpService> Dispatch<S> {
    pub(crate) fn new(
        connection: Arc<Connection>,
        service: S,
        observer: Option<Arc<Observer>>,
    ) -> Self {
        Self { connection, service: RefCell::new(service), observer }
    }

    /// Dispatches a gRPC call, and also returns what observes it until its status.
    fn grpc_call(
        &self,
        mut request: Request<Incoming>,
    ) -> (Reply<S::Future, S::Body>, Option<CallObservation>) {
        let Some(observer) = &self.observer else { return (self.dispatch(request), None) };
        let mut observation = observer.begin(&mut request, &self.connection);
        let call = observation.begin_call(request.uri().path());
        (self.observed(observation, request), call)
    }

    #[inline(never)]
    fn observed(
        &self,
        observation: Box<Observation>,
        request: Request<Incoming>,
    ) -> Reply<S::Future, S::Body> {
        let entered = observation.span().enter();
        let mut reply = self.dispatch(request);
        drop(entered);
        reply.observe_with(observation);
        reply
    }

    /// The slow path, for a request that must wait until the service is ready, or whose handler may
    /// outlive its client.
    #[inline(never)]
    fn boxed(
        service: &mut S,
        readiness: Poll<Result<(), S::Error>>,
        request: Request<Incoming>,
        exchange: &Exchange,
    ) -> Handler<S::Future, S::Body> {
        let may_outlive_client = !request.method().is_safe();
        let called = catch_unwind(AssertUnwindSafe(|| match readiness {
            Poll::Ready(Ok(())) => service.call(request).map_err(Into::into).boxed(),
            Poll::Ready(Err(error)) => async { Err(error.into()) }.boxed(),
            // The instance that was polled holds a place in the service's queue, so the request
            // must go to that instance and not to the clone.
            Poll::Pending => {
                let polled = mem::replace(service, service.clone());
                polled.oneshot(request).map_err(Into::into).boxed()
            }
        }));
        let Ok(future) = called else { return Handler::Nothing };
        let exchange = may_outlive_client.then(|| exchange.clone());
        Handler::Boxed { future: Detachable::new(future, exchange) }
    }

    /// Requests and futures are large, so the usual path is written to move them as little as
    /// possible.
    #[inline(always)]
    fn dispatch(&self, request: Request<Incoming>) -> Reply<S::Future, S::Body> {
        let server = &self.connection.server;
        let method = request.method();
        let exchange = Exchange::begin(&self.connection, &request);
        let kind = MethodKind::of(method);
        if host::is_ambiguous(request.headers()) {
            let future = future::ready(host::refusal(request.version())).boxed();
            return Reply::new(Handler::Own { future }, exchange, kind);
        }
        if let Some(probe) = Probe::at(&server.settings, method, request.uri().path()) {
            let future = probe.answer(server.clone()).boxed();
            return Reply::new(Handler::Own { future }, exchange, kind);
        }

        let service = &mut *self.service.borrow_mut();
        let poll_ready = || service.poll_ready(&mut Context::from_waker(Waker::noop()));
        match catch_unwind(AssertUnwindSafe(poll_ready)) {
            Ok(Poll::Ready(Ok(()))) if method.is_safe() => {
                // The future is stored in place, since `catch_unwind` would copy a return value
                // twice. After a panic, `called` is still `None`.
                let mut called = None;
                let _ = catch_unwind(AssertUnwindSafe(|| {
                    called.get_or_insert_with(|| service.call(request));
                }));
                match called {
                    Some(future) => Reply::new(Handler::Inline { future }, exchange, kind),
                    None => Reply::new(Handler::Nothing, exchange, kind),
                }
            }
            Ok(readiness) => {
                Reply::new(Self::boxed(service, readiness, request, &exchange), exchange, kind)
            }
            Err(_) => Reply::new(Handler::Nothing, exchange, kind),
        }
    }
}

impl<S: HttpService> hyper::service::Service<Request<Incoming>> for Dispatch<S> {
    type Response = Response<ReplyBody<S::Body>>;
    type Error = h2::Error;
    type Future = Reply<S::Future, S::Body>;

    #[inline]
    fn call(&self, mut request: Request<Incoming>) -> Self::Future {
        match &self.observer {
            None => self.dispatch(request),
            Some(observer) => {
                self.observed(observer.begin(&mut request, &self.connection), request)
            }
        }
    }
}
