//! igo-db, against PostgreSQL.

mod connecting;
mod listen;
mod outages;
mod queries;
mod statements;
