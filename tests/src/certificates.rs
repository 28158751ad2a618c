//! A private certificate authority.

use std::{path::Path, process::Command};

use crate::succeed;

/// The files `ca.crt`, `other-ca.crt`, and `server.crt` with `server.key`, which `ca` has signed for
/// the name `localhost` alone.
#[derive(Debug)]
pub struct Certificates;

impl Certificates {
    /// Writes them to `folder`.
    pub fn write(folder: &Path) {
        let make = |name: &str, more: &str| {
            let args = format!(
                "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 \
                 -subj /CN={name} -keyout {name}.key -out {name}.crt {more}"
            );
            succeed(Command::new("openssl").args(args.split_whitespace()).current_dir(folder));
        };
        make("ca", "");
        make("other-ca", "");
        let leaf = "-addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost";
        make("server", &format!("-CA ca.crt -CAkey ca.key {leaf}"));
    }
}
