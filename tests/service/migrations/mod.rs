//! igo-db's migrations, against PostgreSQL.

mod check;
mod check_cases;
mod commits;
mod files;
mod from_code;
mod locks;
mod other_tools;
mod project;
mod recipes;
mod stopping;
