//! The names that platforms use, and what they stand for.
//!
//! This is the one place where igo-core names what belongs to another crate. These names are
//! resolved before any plugin exists, and [`Config::load`](super::Config::load) does that also for
//! an app that has its own server or driver.

/// The variables that platforms set, with their keys. `RUST_LOG_FILE` is not among them, because
/// programs commonly use that name for the file that they log to.
pub(super) const VARIABLES: [(&str, &str); 7] = [
    ("PORT", "http.port"),
    ("PORT_FILE", "http.port_file"),
    ("DATABASE_URL", "db.main.url"),
    ("DATABASE_URL_FILE", "db.main.url_file"),
    ("REDIS_URL", "cache.main.url"),
    ("REDIS_URL_FILE", "cache.main.url_file"),
    ("RUST_LOG", "log.level"),
];

/// The plugin that gets a socket to which systemd has given no name.
pub(crate) const MAIN_SERVER: &str = "http";
