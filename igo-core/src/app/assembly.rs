//! The app while it is being assembled.

use std::{any::Any, fmt, mem, sync::Arc};

use futures_util::FutureExt;
use serde::de::DeserializeOwned;

use crate::{Config, Handle, Mode, Plugin, Result, lifecycle::Lifecycle};

/// The app during assembly. An assembly function adds its plugins, workers and hooks to it.
///
/// The same assembly function works with all four entry points:
///
/// | Entry | Signal handlers | Listeners and workers start | Waits `shutdown.delay` |
/// |---|---|---|---|
/// | [`run`](Self::run) | yes | yes | after a signal or a worker's error |
/// | [`exec`](Self::exec), [`configure`](Self::configure) | no | no | no |
/// | [`start`](Self::start) | no | yes | no |
///
/// A mistake in assembly, such as a hook set twice or two plugins of one name, fails the start.
pub struct App {
    pub(crate) life: Arc<Lifecycle>,
    pub(crate) config: Config,
    /// Closures that launch the workers and periodic tasks once start-up has ended.
    pub(crate) launches: Vec<Box<dyn FnOnce() + Send + Sync>>,
    pub(crate) mistakes: Vec<String>,
    shared: Vec<Box<dyn Any + Send + Sync>>,
}

impl App {
    pub(crate) fn new(life: Arc<Lifecycle>, config: Config) -> Self {
        Self { life, config, launches: Vec::new(), mistakes: Vec::new(), shared: Vec::new() }
    }

    /// Adds a plugin. From now on the app will close it, even if start-up fails.
    pub fn add(&mut self, plugin: impl Plugin) {
        if let Err(mistake) = self.life.plugins().add(plugin) {
            self.mistakes.push(mistake);
        }
    }

    /// Whether a plugin of this name has been added.
    pub fn has_plugin(&self, name: &str) -> bool {
        self.life.plugins().has(name)
    }

    /// Returns a clone of the app's one `T`, which the first call creates with `make`.
    ///
    /// This is for a resource that several plugins need, whichever of them is opened first. Use a
    /// type of your own for `T`, so that no other crate can mean something else by it.
    ///
    /// ```
    /// #[derive(Clone)]
    /// struct Region(String);
    ///
    /// # fn assemble(app: &mut igo_core::App) -> igo_core::Result {
    /// let region = app.shared(|app| Ok(Region(app.settings("cloud.region")?)))?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Returns the error of `make`. The next call then tries again.
    pub fn shared<T>(&mut self, make: impl FnOnce(&mut Self) -> Result<T>) -> Result<T>
    where
        T: Clone + Send + Sync + 'static,
    {
        if let Some(existing) = self.find_shared::<T>() {
            return Ok(existing.clone());
        }
        let made = make(self)?;
        self.shared.push(Box::new(made.clone()));
        Ok(made)
    }

    pub(crate) fn find_shared<T: 'static>(&self) -> Option<&T> {
        self.shared.iter().find_map(|value| value.downcast_ref())
    }

    /// Sets the one hook that runs after the drain, while databases and caches still work.
    pub fn on_shutdown<S, F, Fut>(&mut self, state: S, hook: F)
    where
        S: Send + 'static,
        F: FnOnce(S) -> Fut + Send + 'static,
        Fut: Future<Output = Result> + Send + 'static,
    {
        if !self.life.hooks().set_on_shutdown(Box::new(move |()| hook(state).boxed())) {
            self.mistakes.push("on_shutdown is set twice: an app has one".into());
        }
    }

    /// Sets the one hook that runs at once, in place of `on_shutdown`, when assembly, a worker or a
    /// script panics. It gets the panic's message. Set it first, so that it covers assembly.
    pub fn on_crash<F, Fut>(&mut self, hook: F)
    where
        F: FnOnce(String) -> Fut + Send + 'static,
        Fut: Future<Output = Result> + Send + 'static,
    {
        if !self.life.hooks().set_on_crash(Box::new(move |message| hook(message).boxed())) {
            self.mistakes.push("on_crash is set twice: an app has one".into());
        }
    }

    /// Reads one section of the settings: short for [`Config::section`].
    pub fn settings<T: DeserializeOwned>(&self, section: &str) -> Result<T> {
        self.config.section(section)
    }

    /// The settings that the app was started with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Returns a cloneable handle for reading the app's stage and stopping the app.
    pub fn handle(&self) -> Handle {
        Handle { life: self.life.clone() }
    }

    /// Returns which entry point is assembling this app.
    pub fn mode(&self) -> Mode {
        self.life.mode()
    }
}

/// Overrides one setting for the rest of assembly.
pub fn override_setting(app: &mut App, key: &str, value: &str) {
    app.config = mem::take(&mut app.config).set(key, value);
}

impl fmt::Debug for App {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("App").field("mode", &self.mode()).finish_non_exhaustive()
    }
}
