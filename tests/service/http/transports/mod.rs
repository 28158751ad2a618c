//! What happens to each kind of connection, tested over each transport from one body of code.

#![allow(clippy::duplicate_mod, reason = "each transport compiles the same tests")]

mod named;
mod plain;
mod tls;
