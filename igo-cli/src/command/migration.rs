//! `igo migration`.

use std::{fs, io::Write, path::Path};

use anyhow::{Context, Result, ensure};
use clap::Args;
use igo_project::Project;

use crate::say;

/// The content of a new migration. It has no statement, so it stays pending until one is added.
const OPENING: &str = "-- Write the SQL here. It runs in a transaction, and must not change once it has been applied.\n";
const LONGEST_NAME: usize = 200;

#[derive(Args)]
pub(crate) struct Migration {
    /// What the migration does, in letters, digits, spaces, - and _
    #[arg(required = true, value_name = "NAME")]
    words: Vec<String>,
}

impl Migration {
    pub(crate) fn run(self, project: &Project) -> Result<()> {
        let name = self.words.join(" ").trim().replace([' ', '-'], "_");
        let is_spellable = name.chars().all(|c| c.is_alphanumeric() || c == '_');
        ensure!(
            is_spellable && (1..=LONGEST_NAME).contains(&name.len()),
            "a migration's name has up to {LONGEST_NAME} letters, digits, spaces, - and _"
        );
        let folder = project.root.join("migrations");
        fs::create_dir_all(&folder).context("cannot make the folder migrations")?;

        let Number { value, width } = highest_number(&folder)?;
        let version = value.saturating_add(1);
        ensure!(i32::try_from(version).is_ok(), "a migration's number is {} at most", i32::MAX);

        let file = format!("migrations/V{version:0width$}__{name}.sql");
        let created = fs::File::create_new(project.root.join(&file));
        let written = created.and_then(|mut created| created.write_all(OPENING.as_bytes()));
        written.with_context(|| format!("cannot write {file}"))?;
        say::status("Created", file);
        Ok(())
    }
}

/// The number in a migration's file name.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Number {
    value: u64,
    /// How many digits it is written with, which matters if it is padded with zeros.
    width: usize,
}

impl Number {
    fn of_file(name: &str) -> Option<Self> {
        let (digits, _) = name.strip_prefix('V')?.split_once("__")?;
        Some(Self { value: digits.parse().ok()?, width: digits.len() })
    }
}

fn highest_number(folder: &Path) -> Result<Number> {
    let mut highest = Number::default();
    for entry in fs::read_dir(folder)? {
        if let Some(number) = Number::of_file(&entry?.file_name().to_string_lossy()) {
            highest = highest.max(number);
        }
    }
    Ok(highest)
}
