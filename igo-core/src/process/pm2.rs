//! Running under pm2.

use std::{env, io::Write, os::unix::net::UnixStream, time::Duration};

/// How long pm2 waits before SIGKILL, unless told otherwise.
const DEFAULT_KILL_TIMEOUT: Duration = Duration::from_millis(1600);

pub(super) fn is_manager() -> bool {
    env::var_os("pm_id").is_some()
}

pub(super) fn announce_ready(mut channel: &UnixStream) {
    // The channel carries JSON, so the quotes matter.
    if let Err(error) = channel.write_all(b"\"ready\"\n") {
        tracing::warn!(target: "igo", "cannot tell pm2 that the app is ready: {error}");
    }
}

/// Warns if pm2 would kill a shutdown that takes as long as `needed`.
pub(super) fn check_kill_timeout(needed: Duration) {
    let allowed = millis_in("kill_timeout").or_else(|| millis_in("PM2_KILL_TIMEOUT"));
    let allowed = allowed.unwrap_or(DEFAULT_KILL_TIMEOUT);
    if is_manager() && allowed < needed {
        let advised = (needed + Duration::from_secs(5)).as_millis();
        tracing::warn!(
            target: "igo",
            "pm2 kills this process {allowed:?} after asking it to stop, but a shutdown may take \
             {needed:?}: set kill_timeout to {advised}"
        );
    }
}

fn millis_in(variable: &str) -> Option<Duration> {
    let millis = env::var(variable).ok()?.parse().ok()?;
    Some(Duration::from_millis(millis))
}
