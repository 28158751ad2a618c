//! The script that a generated project has.

fn main() -> std::process::ExitCode {
    igo_db::migrate_script("main", "migrations")
}
