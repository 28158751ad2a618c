//! A project's name, which has to suit Rust, Cargo, Kubernetes and systemd at once.

use anyhow::{Result, ensure};

/// With `-migrate` and a pod's suffix added, the name still fits Kubernetes's limit of 63
/// characters.
const MAX_LENGTH: usize = 50;

const RESERVED: [(&str, &str); 5] = [
    (
        "a Rust keyword",
        "abstract as async await become box break const continue crate do dyn else enum extern \
         false final fn for gen if impl in let loop macro match mod move mut override priv pub ref \
         return self static struct super trait true try type typeof unsafe unsized use virtual \
         where while yield",
    ),
    ("one of Rust's own crates", "alloc core proc_macro std test"),
    ("reserved by Cargo", "build deps examples incremental"),
    ("one of the project's scripts", "migrate stats"),
    (
        "one of the project's dependencies",
        "anyhow axum igo_cache igo_core igo_db igo_http igo_jobs igo_telemetry igo_test serde \
         serde_json tokio tracing ureq",
    ),
];

pub(crate) fn check(name: &str) -> Result<()> {
    ensure!(name.len() <= MAX_LENGTH, "the name is longer than {MAX_LENGTH} characters");
    ensure!(
        !name.contains('/'),
        "the name {name:?} is not valid, since it is a path: run `igo new` in the folder that is to \
         hold the project"
    );
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
    };
    ensure!(
        name.starts_with(|c: char| c.is_ascii_lowercase()) && name.split(['-', '_']).all(is_word),
        "the name {name:?} is not valid: begin with a letter, and use a to z and digits, with \
         single - or _ between words, as in my-app"
    );
    let identifier = name.replace('-', "_");
    for (what, names) in RESERVED {
        let taken = names.split(' ').any(|reserved| reserved == identifier);
        ensure!(!taken, "the name {name:?} is {what}: try {name}-app");
    }
    Ok(())
}
