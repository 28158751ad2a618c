//! Opens sessions by trying each of the URL's hosts in turn, as libpq does.
//!
//! igo has its own manager because bb8-postgres detaches the task that drives the socket. Waiting
//! for that task to end is the only way to know that Terminate was sent.

use std::{
    env,
    num::NonZeroUsize,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use igo_core::{
    __private::PoolInternals,
    App, Error, Result,
    anyhow::{anyhow, ensure},
    pool::{Pool, Sockets, bb8::ManageConnection},
};
use parking_lot::Mutex;
use tokio::{
    net::lookup_host,
    sync::oneshot,
    time::{Instant, timeout},
};
use tokio_postgres::config::SslMode;

use super::{
    cancel::{Address, Canceller},
    driver::{self, Listener},
    statements::{Session, last_value},
};
use crate::{
    error::{explain, explained},
    settings::Settings,
    url::{Host, Role, Target},
};

/// The `igo` command sets this to its own path when it runs an app in development.
pub(crate) const LOCAL_PROGRAM: &str = "IGO_LOCAL_PROGRAM";
/// For this long after an address has timed out, it is tried last.
const TRY_LAST_FOR: Duration = Duration::from_secs(60);

pub(crate) struct Manager {
    pub(crate) settings: Settings,
    target: Arc<Target>,
    /// A database to use in place of the URL's.
    database: Option<String>,
    connect_timeout: Duration,
    /// A side pool runs a plugin's own statements, which are not traced.
    pub(crate) is_side_pool: bool,
    pub(crate) is_development: bool,
    is_in_script: bool,
    sockets: Sockets,
    timed_out: Mutex<Vec<(Address, Instant)>>,
    has_been_writable: AtomicBool,
}

/// The state of one pass over the hosts, looking for a server with the wanted role.
struct Search<'a> {
    role: Role,
    listener: Option<&'a Listener>,
    /// Why each address that has been tried so far was unusable.
    causes: Vec<String>,
}

impl Manager {
    pub(crate) fn from_settings(
        app: &App,
        settings: &Settings,
    ) -> Result<impl FnOnce(Sockets) -> Self + use<>> {
        let target = Target::parse(&settings.url);
        let target = target.map_err(|error| settings.invalid_url(app.config(), &error))?;
        let connect_timeout = target.connect_timeout.unwrap_or(settings.limits.connect_timeout);
        let settings = settings.clone();
        let is_development = app.config().environment() == Some("development")
            || env::var_os(LOCAL_PROGRAM).is_some();
        let is_in_script = !app.mode().is_service();
        Ok(move |sockets| Self {
            settings,
            target: Arc::new(target),
            database: None,
            connect_timeout,
            is_side_pool: false,
            is_development,
            is_in_script,
            sockets,
            timed_out: Mutex::default(),
            has_been_writable: AtomicBool::new(false),
        })
    }

    pub(crate) fn for_side_pool(self) -> Self {
        Self { is_side_pool: true, ..self }
    }

    /// A manager for the same server, and for another `database` if one is given.
    pub(crate) fn sibling(&self, database: Option<&str>, sockets: Sockets) -> Self {
        Self {
            settings: self.settings.clone(),
            target: self.target.clone(),
            database: database.map(str::to_owned).or(self.database.clone()),
            is_development: false,
            sockets,
            timed_out: Mutex::default(),
            has_been_writable: AtomicBool::new(false),
            ..*self
        }
    }

    pub(crate) fn hosts(&self) -> &[Host] {
        &self.target.hosts
    }

    /// The database's name, unless the URL leaves even the user to the system.
    pub(crate) fn database(&self) -> Option<&str> {
        self.database.as_deref().or(self.target.database())
    }

    /// Whether this pool has ever connected to a writable server. If so, the pool is not meant for
    /// a read replica.
    pub(crate) fn has_been_writable(&self) -> bool {
        self.has_been_writable.load(Relaxed)
    }

    /// Retires the pool's connections, unless the URL asks for a read-only server or a standby.
    /// After a failover, the old primary may keep its clients connected and refuse only their
    /// writes.
    pub(crate) fn leave_read_only_server(pool: &Pool<Self>) {
        if matches!(pool.manager().target.role, Role::Any | Role::ReadWrite | Role::Primary) {
            pool.retire_connections("the server is read-only");
        }
    }

    pub(crate) async fn open(&self, listener: Option<&Listener>) -> Result<Session> {
        let roles = match self.target.role {
            Role::PreferStandby => vec![Role::Standby, Role::Any],
            role => vec![role],
        };
        let mut causes = Vec::new();
        for role in roles {
            let mut search = Search { role, listener, causes: Vec::new() };
            match self.search(&mut search).await {
                Some(session) => return Ok(session),
                None => causes = search.causes,
            }
        }
        causes.dedup();
        Err(anyhow!(causes.join("; then ")))
    }

    async fn search(&self, search: &mut Search<'_>) -> Option<Session> {
        let mut hosts: Vec<_> = self.target.hosts.iter().collect();
        self.shuffle(&mut hosts);
        let mut try_last = Vec::new();
        for host in hosts {
            let addresses = match self.resolve(host).await {
                Ok(addresses) => addresses,
                Err(cause) => {
                    search.causes.push(cause);
                    continue;
                }
            };
            for address in addresses {
                if self.timed_out_recently(&address) {
                    try_last.push((host, address));
                } else if let Some(session) = self.try_address(host, address, search).await {
                    return Some(session);
                }
            }
        }
        for (host, address) in try_last {
            if let Some(session) = self.try_address(host, address, search).await {
                return Some(session);
            }
        }
        None
    }

    async fn resolve(&self, host: &Host) -> Result<Vec<Address>, String> {
        if let Some(address) = host.address {
            return Ok(vec![Address::Tcp((address, host.port).into())]);
        }
        if host.is_local() {
            let socket = Path::new(&host.name).join(format!(".s.PGSQL.{}", host.port));
            return Ok(vec![Address::Unix(socket)]);
        }
        let lookup = lookup_host((host.name.as_str(), host.port));
        let found = match timeout(self.connect_timeout, lookup).await {
            Ok(found) => found,
            Err(elapsed) => Err(elapsed.into()),
        };
        let found = found.map_err(|error| {
            let name = if self.target.may_name(host) { &host.name } else { "the URL's host" };
            format!("{name}: {error}")
        })?;
        let mut addresses: Vec<_> = found.map(Address::Tcp).collect();
        self.shuffle(&mut addresses);
        Ok(addresses)
    }

    fn shuffle<T>(&self, choices: &mut [T]) {
        if self.target.is_shuffled {
            fastrand::shuffle(choices);
        }
    }

    fn timed_out_recently(&self, address: &Address) -> bool {
        let mut timed_out = self.timed_out.lock();
        timed_out.retain(|(_, since)| since.elapsed() < TRY_LAST_FOR);
        timed_out.iter().any(|(known, _)| known == address)
    }

    async fn try_address(
        &self,
        host: &Host,
        address: Address,
        search: &mut Search<'_>,
    ) -> Option<Session> {
        let opening = async {
            let mut session = self.log_in(host, &address, search.listener).await?;
            check_role(&session, search.role).await?;
            if self.is_in_script {
                session.stop_on_disconnect().await;
            }
            Ok::<_, Error>(session)
        };
        let cause = match timeout(self.connect_timeout, opening).await {
            Ok(Ok(session)) => return Some(session),
            Ok(Err(error)) => self.target.redact(format!("{error:#}")),
            Err(_) => {
                self.timed_out.lock().push((address, Instant::now()));
                format!("no answer within {:?}", self.connect_timeout)
            }
        };
        search.causes.push(format!("{} port {}: {cause}", host.name, host.port));
        None
    }

    async fn log_in(
        &self,
        host: &Host,
        address: &Address,
        listener: Option<&Listener>,
    ) -> Result<Session> {
        let mut config = self.target.config(host)?;
        if let Some(database) = &self.database {
            config.dbname(database);
        }
        let modes = match address {
            Address::Tcp(address) => {
                config.hostaddr(address.ip());
                self.target.ssl_modes
            }
            Address::Unix(_) => &[SslMode::Disable],
        };
        let tls = self.target.tls.refreshed();
        let mut causes = Vec::new();
        for mode in modes {
            let connected = config.ssl_mode(*mode).connect(tls.clone()).await;
            let (client, socket) = match connected {
                Ok(connected) => connected,
                Err(error) => {
                    causes.push(explain(&error));
                    continue;
                }
            };
            // Servers before PostgreSQL 14 do not report these parameters.
            let is_off = |name| socket.parameter(name) == Some("off");
            if is_off("in_hot_standby") && is_off("default_transaction_read_only") {
                self.has_been_writable.store(true, Relaxed);
            }
            let canceller = Canceller {
                token: client.cancel_token(),
                address: address.clone(),
                host: host.name.clone(),
                tls: self.target.tls.clone(),
            };
            let (in_use, dropped) = oneshot::channel();
            let driver = driver::drive(socket, listener.cloned(), dropped, canceller.clone());
            self.sockets.spawn(driver, move || canceller.clone().cancel());
            let cache_size = NonZeroUsize::new(self.settings.queries.statement_cache.into());
            return Ok(Session::new(client, host.clone(), cache_size, in_use));
        }
        causes.dedup();
        Err(anyhow!(causes.join("; then: ")))
    }
}

async fn check_role(session: &Session, role: Role) -> Result {
    const READ_ONLY: &str = "SELECT current_setting('transaction_read_only')::bool";
    const STANDBY: &str = "SELECT pg_catalog.pg_is_in_recovery()";
    let (question, wanted, otherwise) = match role {
        Role::Any | Role::PreferStandby => return Ok(()),
        Role::ReadWrite => (READ_ONLY, "f", "read-only"),
        Role::ReadOnly => (READ_ONLY, "t", "not read-only"),
        Role::Primary => (STANDBY, "f", "a standby"),
        Role::Standby => (STANDBY, "t", "not a standby"),
    };
    let answers = session.client.simple_query(question).await.map_err(explained)?;
    ensure!(last_value(&answers) == Some(wanted), "the server is {otherwise}");
    Ok(())
}

impl ManageConnection for Manager {
    type Connection = Session;
    type Error = Error;

    async fn connect(&self) -> Result<Session> {
        self.open(None).await
    }

    async fn is_valid(&self, session: &mut Session) -> Result {
        session.client.batch_execute("SELECT 1").await.map_err(explained)
    }

    fn has_broken(&self, session: &mut Session) -> bool {
        session.client.is_closed()
    }
}
