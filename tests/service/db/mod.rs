//! igo-db, against PostgreSQL.

mod connecting;
mod credentials;
mod listen;
mod outages;
mod queries;
mod server_log;
mod statements;
mod transaction_statements;
mod transactions;
