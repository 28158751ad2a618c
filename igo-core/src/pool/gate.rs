//! The manager that bb8 sees: the user's, behind a gate that shuts at the close.

use std::{sync::Arc, time::Duration};

use bb8::ManageConnection;
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Sockets;
use crate::Error;

pub(super) struct Gate<M: ManageConnection> {
    pub(super) manager: M,
    pub(super) sockets: Sockets,
    pub(super) closed: CancellationToken,
    /// Why the latest attempt to connect failed. bb8 itself only ever reports a time-out.
    pub(super) last_error: Mutex<Option<String>>,
    connect_timeout: Duration,
    /// Kept as a function, so that only `open` needs the bound.
    to_error: fn(M::Error) -> Error,
}

pub(super) struct Gated<M: ManageConnection>(pub(super) Arc<Gate<M>>);

pub(super) struct Connection<C> {
    pub(super) inner: C,
    pub(super) discard: bool,
}

impl<M: ManageConnection> Gate<M> {
    pub(super) fn new(manager: M, sockets: Sockets, connect_timeout: Duration) -> Self
    where
        M::Error: Into<Error>,
    {
        let (closed, last_error) = Default::default();
        Self { manager, sockets, closed, last_error, connect_timeout, to_error: Into::into }
    }

    pub(super) async fn check(&self, connection: &mut M::Connection) -> Result<(), Error> {
        self.manager.is_valid(connection).await.map_err(self.to_error)
    }
}

impl<M: ManageConnection> ManageConnection for Gated<M> {
    type Connection = Connection<M::Connection>;
    type Error = String;

    async fn connect(&self) -> Result<Self::Connection, String> {
        const CLOSED: &str = "the pool is closed";
        let gate = &self.0;
        // The close waits for this, so that a session that is just being opened ends politely.
        let _connecting = gate.sockets.connecting();
        if gate.closed.is_cancelled() {
            return Err(CLOSED.into());
        }
        let connecting = timeout(gate.connect_timeout, gate.manager.connect());
        let outcome = match gate.sockets.unless_severed(connecting).await {
            Some(Ok(Ok(inner))) if !gate.closed.is_cancelled() => Ok(inner),
            Some(Ok(Ok(_))) | None => Err(CLOSED.into()),
            Some(Ok(Err(error))) => Err(format!("{:#}", (gate.to_error)(error))),
            Some(Err(_)) => Err(format!("no answer within {:?}", gate.connect_timeout)),
        };
        *gate.last_error.lock() = outcome.as_ref().err().cloned();
        outcome.map(|inner| Connection { inner, discard: false })
    }

    async fn is_valid(&self, connection: &mut Self::Connection) -> Result<(), String> {
        self.0.check(&mut connection.inner).await.map_err(|error| format!("{error:#}"))
    }

    fn has_broken(&self, connection: &mut Self::Connection) -> bool {
        connection.discard
            || self.0.closed.is_cancelled()
            || self.0.manager.has_broken(&mut connection.inner)
    }
}
