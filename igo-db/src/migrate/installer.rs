//! A plugin's own schema, which is installed before the files and which they may use.

use igo_core::{App, Result, async_trait};

use crate::Db;

/// Installs a plugin's schema in the `migrate` script.
#[async_trait]
pub trait Installer: Send + Sync {
    /// Runs when the script is assembled.
    fn assemble(&self, app: &mut App);

    /// Runs before the files, on the real database or on that of a check.
    async fn install(&self, db: &Db) -> Result;
}
