//! The script that a generated project has when its feature `jobs` is on.

fn main() -> std::process::ExitCode {
    igo_jobs::migrate_script("main", "migrations")
}
