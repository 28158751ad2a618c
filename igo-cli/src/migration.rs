//! `igo migration`.

use std::{fs, io::Write};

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

        // The newest file's number, and its width if it is padded with zeros.
        let mut newest = (0_u64, 0);
        for entry in fs::read_dir(&folder)? {
            let file = entry?.file_name().to_string_lossy().into_owned();
            let digits = file.strip_prefix('V').and_then(|rest| Some(rest.split_once("__")?.0));
            newest = newest
                .max(digits.and_then(|it| Some((it.parse().ok()?, it.len()))).unwrap_or_default());
        }
        let (version, width) = (newest.0.saturating_add(1), newest.1);
        ensure!(i32::try_from(version).is_ok(), "a migration's number is {} at most", i32::MAX);

        let file = format!("migrations/V{version:0width$}__{name}.sql");
        let created = fs::File::create_new(project.root.join(&file));
        let written = created.and_then(|mut created| created.write_all(OPENING.as_bytes()));
        written.with_context(|| format!("cannot write {file}"))?;
        say::status("Created", file);
        Ok(())
    }
}
