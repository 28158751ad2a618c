//! Real process managers, proxies and validators, on loopback. `tests/run --deploy` installs them.

mod collector;
mod compose;
mod graphile;
mod grpcio;
mod haproxy;
mod image;
mod kubernetes;
mod pm2;
mod prometheus;
mod systemd;
