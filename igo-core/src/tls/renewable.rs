//! A TLS configuration that follows its files, and keeps the last good one.

use std::{
    fmt, fs,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::bail;
use parking_lot::Mutex;

use super::{
    Credentials, Roots, TlsSources,
    validity::{Concern, Validity},
};
use crate::Result;

/// The system's store is too large to compare for each connection, so it is read again at this age.
const SYSTEM_ROOTS_AGE: Duration = Duration::from_secs(5 * 60);
/// How often a warning about the certificate in use is repeated.
const REMINDER: Duration = Duration::from_secs(24 * 3600);

/// A `T` that is built from certificates, and built again when they are renewed. Cheap to clone.
#[derive(Clone)]
pub struct Renewable<T> {
    shared: Arc<Shared<T>>,
}

struct Shared<T> {
    sources: TlsSources,
    build: Box<dyn Fn(Credentials) -> Result<T> + Send + Sync>,
    /// It has a lock of its own, so that a reader never waits for a file.
    current: Mutex<T>,
    state: Mutex<State>,
}

struct State {
    in_use: Contents,
    validity: Option<Validity>,
    loaded_at: Instant,
    /// What was last refused with a warning.
    refused: Option<Contents>,
    /// The last warning about the certificate in use.
    warned: Option<(Concern, Instant)>,
}

/// What is in each file, if it can be read. Modification times would miss the swap of a symlink, with
/// which Kubernetes updates a secret.
type Contents = Vec<Option<Vec<u8>>>;

impl<T: Clone> Renewable<T> {
    /// Reads the files, and builds the first `T`. A certificate that is not valid now is only a
    /// warning, since there is no better one.
    pub fn open(
        sources: TlsSources,
        build: impl Fn(Credentials) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Self> {
        let contents = read_contents(&sources);
        let credentials = sources.read()?;
        let mut state = State::using(contents, credentials.validity);
        let current = Mutex::new(build(credentials)?);
        state.warn_of_expiry(&sources);
        let shared = Shared { sources, build: Box::new(build), current, state: Mutex::new(state) };
        Ok(Self { shared: Arc::new(shared) })
    }

    /// Returns the `T` in use, without looking at the files.
    pub fn current(&self) -> T {
        self.shared.current.lock().clone()
    }

    /// Calls [`refresh`](Self::refresh), and returns the `T` that is then in use.
    pub fn refreshed(&self) -> T {
        self.refresh();
        self.current()
    }

    /// Reads the files, and takes them into use if they have changed and are sound. It logs each
    /// renewal and each refusal, and warns if the certificate in use is about to expire.
    pub fn refresh(&self) {
        let shared = &*self.shared;
        let mut state = shared.state.lock();
        // The contents are read before they are loaded, so that a change in between is seen next time.
        let contents = read_contents(&shared.sources);
        let changed = contents.iter().zip(&state.in_use).position(|(now, before)| now != before);
        let has_old_roots = matches!(shared.sources.roots, Roots::System)
            && state.loaded_at.elapsed() >= SYSTEM_ROOTS_AGE;

        // Refused files are tried again each time, since the cause may pass: the process may have
        // lacked a descriptor, or the certificate's period may not have begun.
        if changed.is_some() || has_old_roots {
            match shared.load(&mut state, &contents) {
                Ok(()) => {
                    if let Some(file) = changed.and_then(|index| shared.sources.files().nth(index))
                    {
                        let file = file.display();
                        tracing::info!(target: "igo", "now using the new certificate in {file}");
                    }
                }
                Err(_) if state.refused.as_ref() == Some(&contents) => {}
                Err(error) => {
                    tracing::warn!(target: "igo", "keeping the old certificate: {error:#}");
                    state.refused = Some(contents);
                }
            }
        } else {
            state.refused = None;
        }
        state.warn_of_expiry(&shared.sources);
    }
}

impl<T> Shared<T> {
    fn load(&self, state: &mut State, contents: &Contents) -> Result {
        let credentials = self.sources.read()?;
        let validity = credentials.validity;
        let now = SystemTime::now();
        let objection_to = |validity: Option<Validity>| validity?.objection(now);
        if let Some(objection) = objection_to(validity)
            && objection_to(state.validity).is_none()
            && let Some(file) = self.sources.certificate_file()
        {
            bail!("the one in {} {objection}", file.display());
        }
        let built = (self.build)(credentials)?;
        *self.current.lock() = built;
        *state = State { warned: state.warned, ..State::using(contents.clone(), validity) };
        Ok(())
    }
}

impl State {
    fn using(in_use: Contents, validity: Option<Validity>) -> Self {
        Self { in_use, validity, loaded_at: Instant::now(), refused: None, warned: None }
    }

    fn warn_of_expiry(&mut self, sources: &TlsSources) {
        let concern = self.validity.and_then(|validity| validity.concern(SystemTime::now()));
        let (Some(concern), Some(file)) = (concern, sources.certificate_file()) else { return };
        let is_known =
            self.warned.is_some_and(|(last, at)| last == concern && at.elapsed() < REMINDER);
        if !is_known {
            tracing::warn!(target: "igo", "the certificate in {} {concern}", file.display());
            self.warned = Some((concern, Instant::now()));
        }
    }
}

fn read_contents(sources: &TlsSources) -> Contents {
    sources.files().map(|file| fs::read(file).ok()).collect()
}

impl<T> fmt::Debug for Renewable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Renewable").finish_non_exhaustive()
    }
}
