//! Running a tool for what it prints.

use std::{
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use igo_project::plain;

/// Runs `command` with no input, and returns its output without the line ends that follow it. If the
/// program fails, the error has its complaint.
pub(crate) fn output_of(command: &mut Command) -> Result<String> {
    let program = Path::new(command.get_program());
    let program = program.file_name().unwrap_or_default().display().to_string();
    let output = command.stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} has failed: {}", plain(complaint.trim()));
    Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned())
}
