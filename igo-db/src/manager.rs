//! Opening sessions, and ending them so that nothing runs on.
//!
//! bb8-postgres throws the socket's task away, and that task's end is the only proof that
//! Terminate was sent. So the manager is our own.

use std::{num::NonZeroUsize, time::Duration};

use igo_core::{
    Error, Result,
    anyhow::anyhow,
    pool::{Sockets, bb8::ManageConnection},
};
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};

use crate::{error::explain, session::Session, url::Target};

/// How long the server has to end the work of a dropped session, before we just close the socket.
const GIVING_UP: Duration = Duration::from_secs(5);
/// A cancel that overtakes its statement does nothing, and a second statement may be queued.
const CANCEL_AGAIN: Duration = Duration::from_millis(100);

pub(crate) struct Manager {
    pub(crate) target: Target,
    pub(crate) cache_size: Option<NonZeroUsize>,
    pub(crate) sockets: Sockets,
}

impl Manager {
    async fn connect_with(
        &self,
        config: &tokio_postgres::Config,
    ) -> Result<Session, tokio_postgres::Error> {
        let tls = self.target.tls.clone();
        let (client, socket) = config.connect(tls.clone()).await?;
        let token = client.cancel_token();
        let cancel = move || {
            let (token, tls) = (token.clone(), tls.clone());
            async move { drop(token.cancel_query(tls).await) }
        };

        // Once the client is gone, the socket sends Terminate and ends, unless a statement still
        // runs. Closing the socket would not stop that statement: only a cancel does.
        let (in_use, dropped) = oneshot::channel();
        let cancel_again = cancel.clone();
        let abandoned = async move {
            let _never_sent = dropped.await;
            let cancelling = async {
                tokio::task::yield_now().await;
                loop {
                    cancel_again().await;
                    sleep(CANCEL_AGAIN).await;
                }
            };
            timeout(GIVING_UP, cancelling).await
        };
        let driver = async move {
            tokio::select! {
                biased;
                ended = socket => if let Err(error) = ended {
                    tracing::warn!(target: "igo", "a database connection broke: {}", explain(&error));
                },
                _ = abandoned => {}
            }
        };
        self.sockets.spawn(driver, cancel);
        Ok(Session::new(client, self.cache_size, in_use))
    }
}

impl ManageConnection for Manager {
    type Connection = Session;
    type Error = Error;

    async fn connect(&self) -> Result<Session> {
        let mut causes = Vec::new();
        for config in &self.target.attempts {
            match self.connect_with(config).await {
                Ok(session) => return Ok(session),
                Err(error) => causes.push(explain(&error)),
            }
        }
        causes.dedup();
        Err(anyhow!("{}: {}", self.target.place, causes.join("; then: ")))
    }

    async fn is_valid(&self, session: &mut Session) -> Result {
        session.client.batch_execute("SELECT 1").await.map_err(|error| anyhow!(explain(&error)))
    }

    fn has_broken(&self, session: &mut Session) -> bool {
        session.client.is_closed()
    }
}
