//! The pool's health check.

use anyhow::{Context, anyhow};
use bb8::ManageConnection;
use tokio::{sync::oneshot, time::sleep};

use super::{Pool, Pooled, pooled::CLEANUP_TIMEOUT};
use crate::Result;

impl<M: ManageConnection> Pool<M> {
    /// Tests one connection, and discards it if it fails.
    ///
    /// A check may have spent nearly all of its time in the queue for a connection. So if this future
    /// is dropped, the connection still gets as long to answer as after any abandoned work.
    pub(super) async fn check_a_connection(&self) -> Result {
        let connection = self.get().await?;
        let (mut sender, receiver) = oneshot::channel();
        let pool = self.clone();
        self.shared.app.life.runtime().spawn(async move {
            let abandoned = async {
                sender.closed().await;
                sleep(CLEANUP_TIMEOUT).await;
            };
            let outcome = tokio::select! {
                biased;
                outcome = validate(connection) => outcome,
                () = abandoned => return,
                // The close must not wait for a check of a server that hangs.
                () = pool.close_has_begun() => Err(anyhow!("{} is closed", pool.label())),
            };
            // The caller may have timed out.
            let _ = sender.send(outcome);
        });
        receiver.await.ok().context("the pool's manager panicked")?
    }

    async fn close_has_begun(&self) {
        loop {
            let changed = self.shared.changed.notified();
            if self.is_closed() {
                return;
            }
            changed.await;
        }
    }
}

/// Discards the connection unless it passes, and so also if this future is dropped.
async fn validate<M: ManageConnection>(mut connection: Pooled<M>) -> Result {
    let pool = connection.pool().clone();
    connection.should_discard = true;
    pool.shared.manager.is_valid(&mut connection).await.map_err(pool.shared.to_error)?;
    connection.should_discard = false;
    Ok(())
}
