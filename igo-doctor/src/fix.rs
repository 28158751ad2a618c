//! `--fix`.

use std::{cmp::Reverse, collections::BTreeMap, path::Path};

use anyhow::{Result, ensure};
use igo_project::TextFile;

use crate::finding::{Edit, Finding, Verdict};

/// Removes each fix that is not right for every deployment that uses the text it would change. Also
/// removes fixes to standard input, which cannot be edited.
pub(crate) fn drop_conflicting(findings: &mut [Finding]) {
    let all = findings.to_vec();
    for finding in findings {
        let Some(fix) = &finding.fix else { continue };
        let is_vetoed = all.iter().any(|other| vetoes(other, finding.rule, fix));
        if is_vetoed || !fix.place.source.is_file() {
            finding.fix = None;
        }
    }
}

/// Whether `other` shows that `fix`, which mends a finding of `rule`, does not suit everybody.
fn vetoes(other: &Finding, rule: &str, fix: &Edit) -> bool {
    match &other.fix {
        Some(rival) if rival.place.key() != fix.place.key() => false,
        Some(rival) if rival.minimum.is_some() => rival.minimum > fix.minimum,
        // Several keys can be inserted at one place.
        Some(rival) => !fix.place.range.is_empty() && rival.text != fix.text,
        None if other.verdict == Verdict::Note => false,
        // Another deployment relies on the value as it is. Only raising a lower bound is safe.
        None => fix.minimum.is_none() && other.rule == rule && other.place.key() == fix.place.key(),
    }
}

/// Applies the edits, and returns the findings that they fix.
pub(crate) fn apply(root: &Path, findings: &[Finding]) -> Result<Vec<Finding>> {
    let fixed: Vec<_> = findings.iter().filter(|finding| finding.fix.is_some()).cloned().collect();
    let mut by_file = BTreeMap::<_, Vec<&Edit>>::new();
    for edit in fixed.iter().filter_map(|finding| finding.fix.as_ref()) {
        by_file.entry(&edit.place.source.name).or_default().push(edit);
    }
    for (name, mut edits) in by_file {
        let mut file = TextFile::read(&root.join(name))?;
        ensure!(file.text == edits[0].place.source.text, "{} has just changed", name.display());
        // Apply the edits from the end of the file, so that none shifts the range of another.
        edits.sort_by_key(|edit| (Reverse(edit.place.range.start), &edit.text));
        edits.dedup_by(|one, other| one.place.range == other.place.range && one.text == other.text);
        for edit in edits {
            file.text.replace_range(edit.place.range.clone(), &edit.text);
        }
        file.save()?;
    }
    Ok(fixed)
}
