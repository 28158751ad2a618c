//! Specimens that share one database and one file of marks.

use std::{collections::BTreeMap, fs, path::PathBuf, process::Command};

use igo_tests::{Postgres, Wire, eventually};

use crate::fixtures::Specimen;

pub(super) const QUICK_RECOVERY: (&str, &str) = ("IGO_JOBS__RECOVER_AFTER", "2s");

pub(super) struct Fleet {
    pub(super) postgres: Postgres,
    marks: PathBuf,
}

impl Fleet {
    pub(super) fn start() -> Self {
        let postgres = Postgres::start();
        Self { marks: postgres.folder().join("marks"), postgres }
    }

    pub(super) fn replica(&self, variables: &[(&str, &str)]) -> Specimen {
        let url = self.postgres.url();
        let marks = self.marks.to_str().unwrap();
        let shared = [("DATABASE_URL", &*url), ("SPECIMEN_JOBS", "1"), ("SPECIMEN_MARKS", marks)];
        Specimen::start(&[&shared, variables].concat())
    }

    /// How often each thing has been marked after `word`.
    pub(super) fn count(&self, word: &str) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for line in fs::read_to_string(&self.marks).unwrap_or_default().lines() {
            if let Some(rest) = line.strip_prefix(word) {
                *counts.entry(rest.trim().to_owned()).or_default() += 1;
            }
        }
        counts
    }

    #[track_caller]
    pub(super) fn wait_for(&self, word: &str, id: &str, times: usize) {
        eventually(&format!("{word} {id} x {times}"), || self.count(word).get(id) == Some(&times));
    }
}

/// `igo exec jobs` with these arguments.
pub(super) fn operator(postgres: &Postgres, words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_operator"));
    command.env_clear().env("DATABASE_URL", postgres.url()).args(words.split_whitespace());
    command
}

/// Returns the status of `POST /jobs`.
pub(super) fn enqueue(replica: &Specimen, query: &str) -> u16 {
    Wire::connect(replica.address()).ask(&format!("POST /jobs?{query}")).status
}
