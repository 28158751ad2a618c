//! igo-db's migrations, against PostgreSQL.

mod library;
mod script;
