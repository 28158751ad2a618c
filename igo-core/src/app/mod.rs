//! The app as its author sees it: [`App`] while it is assembled, and a [`Handle`] once it runs.

mod assembly;
mod handle;
mod stand_in;
mod start_up;

pub use assembly::{App, override_setting};
pub use handle::Handle;
pub use stand_in::{Sandbox, Store, local_server, sandbox};
pub use start_up::StartError;
