//! A local Redis.

use std::{
    fs,
    io::{self, Read, Write},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::{Child, Command},
    time::Duration,
};

use anyhow::{Context, Result};

use super::install::{Install, on_path};

pub(super) const SOCKET: &str = "redis.sock";

pub(super) fn url(sockets: &Path) -> String {
    format!("unix://{}", sockets.join(SOCKET).display())
}

pub(super) fn locate() -> Result<PathBuf> {
    ["redis-server", "valkey-server"].into_iter().flat_map(on_path).next().context(
        "redis-server is not installed. Run `sudo apt install redis-server` (Debian, Ubuntu) or \
         `brew install redis` (macOS), or set REDIS_URL.",
    )
}

pub(super) fn start(install: &Install, sockets: &Path) -> Result<Child> {
    let data = install.folder.join("data");
    fs::create_dir_all(&data)?;
    let mut server = Command::new(&install.program);
    server.current_dir(data).args(["--port", "0", "--unixsocket"]).arg(sockets.join(SOCKET));
    // Each named cache, and each test, gets a numbered database of its own.
    server.args(["--databases", "1024"]);
    // With a `--save` rule, Redis also saves when it stops.
    Ok(server.args(["--save", if install.throwaway { "" } else { "60 1" }]).spawn()?)
}

/// Whether Redis answers a PING. While it loads its data, it answers with an error.
pub(super) fn is_ready(sockets: &Path) -> bool {
    let ping = || -> io::Result<[u8; 5]> {
        let mut socket = UnixStream::connect(sockets.join(SOCKET))?;
        let mut answer = [0; 5];
        socket.set_read_timeout(Some(Duration::from_secs(1)))?;
        socket.write_all(b"PING\r\n")?;
        socket.read_exact(&mut answer)?;
        Ok(answer)
    };
    ping().is_ok_and(|answer| &answer == b"+PONG")
}
