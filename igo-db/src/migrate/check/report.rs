//! The result of a check, as text and as JSON.

use std::fmt;

use igo_core::{Error, Result, anyhow::ensure};
use serde_json::json;

use super::finding::Finding;

#[derive(Default)]
pub(crate) struct Report {
    pub(super) findings: Vec<Finding>,
    /// How many of the new files have been begun.
    pub(super) files_tried: usize,
    /// Why the check did not get to its end.
    pub(super) error: Option<Error>,
}

impl Report {
    pub(crate) fn to_json(&self) -> String {
        let passed = self.error.is_none() && self.failures() == 0;
        let mut report = json!({ "passed": passed, "findings": self.findings });
        if let Some(error) = &self.error {
            report["error"] = format!("{error:#}").into();
        }
        report.to_string()
    }

    /// Returns an error unless the check has passed.
    pub(crate) fn into_verdict(self) -> Result {
        let failures = self.failures();
        if let Some(error) = self.error {
            return Err(error);
        }
        ensure!(failures == 0, "the check has failed, with {failures} finding(s)");
        Ok(())
    }

    fn failures(&self) -> usize {
        self.findings.iter().filter(|finding| finding.fails()).count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.findings {
            writeln!(f, "{finding}")?;
        }
        let files = self.files_tried;
        match self.failures() {
            _ if self.error.is_some() => f.write_str("The check did not get to its end."),
            0 if files == 0 => f.write_str("No file is pending, so there is nothing to check."),
            0 => {
                write!(f, "The check passed: {files} file(s) can run beside the previous release.")
            }
            failures => write!(
                f,
                "The check failed, with {failures} finding(s) in {files} file(s). To accept one, as \
                 for a small table or an unused column, add the line `-- igo: allow blocks` or \
                 `-- igo: allow breaks` to its file."
            ),
        }
    }
}
