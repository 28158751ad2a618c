//! One app, from the start of a test to its end.

use std::{collections::BTreeSet, env, fmt, future::poll_fn, pin::pin, sync::Arc, thread};

use igo_core::{__private::Sandbox, App, Config, Handle, Result, anyhow::ensure};
use tokio::runtime::{self, Runtime};
use ureq::http::HeaderMap;

use crate::{process::capture_log, sandbox::Stores};

/// A running app that belongs to one test.
///
/// - Every server listens on a free port of `127.0.0.1`.
/// - Every pool of igo-db gets a new, migrated database on the server that its URL names, and every
///   `Cache` an empty one. The data at the URLs themselves is never touched.
/// - The app's log is part of the test's output, which Cargo shows if the test fails.
///
/// # Panics
///
/// Dropping this shuts the app down and deletes its data. That panics, and so fails the test, if
/// the shutdown is not clean.
pub struct TestApp<S> {
    state: S,
    pub(crate) default_headers: HeaderMap,
    running: Running,
}

/// Everything that has to be cleaned up, also when the app does not start.
struct Running {
    app: Option<Handle>,
    config: Config,
    stores: Arc<Stores>,
    /// The app has a runtime of its own, so that `drop` can wait for it in any kind of test.
    runtime: Option<Runtime>,
}

/// Reads the settings for a test: the project's files and the variables, with `IGO_ENV=test` unless
/// that is set. Change them with [`Config::set`], and pass them to [`TestApp::start_with`].
///
/// # Errors
///
/// It fails if a settings file cannot be read.
pub fn config() -> Result<Config> {
    let mut variables = vec![("IGO_ENV".into(), "test".into())];
    variables.extend(env::vars_os());
    Config::load_from("", variables)
}

impl<S> TestApp<S> {
    /// Starts the app with the settings from [`config`].
    ///
    /// # Errors
    ///
    /// It fails if the app does not start, for example because a pool has no server.
    pub async fn start(assemble: impl AsyncFnOnce(&mut App) -> Result<S>) -> Result<Self> {
        Self::start_with(config()?, assemble).await
    }

    /// Starts the app with these settings, except for their ports.
    ///
    /// # Errors
    ///
    /// It fails if the app does not start.
    pub async fn start_with(
        config: Config,
        assemble: impl AsyncFnOnce(&mut App) -> Result<S>,
    ) -> Result<Self> {
        capture_log(&config)?;
        let config = with_free_ports(config);
        // Threads inherit the capturing of output from the thread that starts them, which is the test's.
        let runtime =
            runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let running = Running { app: None, config, stores: Arc::default(), runtime: Some(runtime) };
        running.start(assemble).await
    }

    /// Shuts the app down and starts it again on the same database and cache, as a deploy does.
    ///
    /// # Errors
    ///
    /// It fails if the shutdown is not clean, or if the app does not start again.
    pub async fn restart(
        mut self,
        assemble: impl AsyncFnOnce(&mut App) -> Result<S>,
    ) -> Result<Self> {
        shut_down(self.running.app.take()).await?;
        let mut restarted = self.running.start(assemble).await?;
        restarted.default_headers = self.default_headers;
        Ok(restarted)
    }

    /// What `assemble` has returned.
    pub fn state(&self) -> &S {
        &self.state
    }

    /// The app's handle, which tells its addresses and can begin its shutdown.
    pub fn handle(&self) -> &Handle {
        self.running.app.as_ref().expect("a TestApp exists only while its app does")
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        self.running.runtime()
    }
}

impl Running {
    async fn start<S>(
        mut self,
        assemble: impl AsyncFnOnce(&mut App) -> Result<S>,
    ) -> Result<TestApp<S>> {
        let sandbox: Arc<dyn Sandbox> = self.stores.clone();
        let mut starting = pin!(App::start(self.config.clone(), async move |app| {
            app.shared(|_| Ok(sandbox))?;
            assemble(app).await
        }));
        // `assemble` need not be `Send`, so it is polled here, in the context of the app's runtime.
        let started = poll_fn(|cx| {
            let _context = self.runtime().enter();
            starting.as_mut().poll(cx)
        });
        let (app, state) = started.await?;
        self.app = Some(app);
        Ok(TestApp { state, default_headers: HeaderMap::new(), running: self })
    }

    fn runtime(&self) -> &Runtime {
        self.runtime.as_ref().expect("only `drop` takes the runtime")
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let Some(runtime) = self.runtime.take() else { return };
        let finish = async {
            let stopped = shut_down(self.app.take()).await;
            let cleared = self.stores.clear().await;
            stopped.and(cleared)
        };
        // The test's own thread may be inside another runtime, where `block_on` would panic.
        let outcome = thread::scope(|scope| scope.spawn(|| runtime.block_on(finish)).join());
        runtime.shutdown_background();
        if let Ok(Err(error)) = outcome
            && !thread::panicking()
        {
            panic!("{error:#}");
        }
    }
}

async fn shut_down(app: Option<Handle>) -> Result {
    let Some(app) = app else { return Ok(()) };
    let report = app.shutdown().await;
    let failures = report.failures.iter().map(|failure| format!("\n  {failure}"));
    let cut = report.cut.oldest.iter().map(|item| format!("\n  cut: {item}"));
    let details: String = failures.chain(cut).collect();
    ensure!(report.is_clean(), "the app's shutdown was not clean:{details}");
    Ok(())
}

fn with_free_ports(mut config: Config) -> Config {
    let mut servers = BTreeSet::from(["http".to_owned()]);
    servers.extend(config.entries().keys().filter_map(|key| section_of_extra_server(key)));
    for server in servers {
        config = config.set(&format!("{server}.host"), "127.0.0.1");
        config = config.set(&format!("{server}.port"), 0);
    }
    config
}

/// The section of the server that setting `key` turns on.
fn section_of_extra_server(key: &str) -> Option<String> {
    let parts: Vec<_> = key.split('.').collect();
    match parts[..] {
        ["admin", "port" | "port_file"] => Some("admin".to_owned()),
        ["http", "servers", name, ..] => Some(format!("http.servers.{name}")),
        _ => None,
    }
}

impl<S> fmt::Debug for TestApp<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TestApp").field(self.handle()).finish()
    }
}
