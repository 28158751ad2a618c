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
        let disagrees = |other: &Finding| match (&other.fix, other.verdict) {
            (Some(other), _) if other.place.key() == fix.place.key() && other.minimum.is_some() => {
                other.minimum > fix.minimum
            }
            (Some(other), _) => {
                other.place.key() == fix.place.key()
                    && !fix.place.range.is_empty()
                    && other.text != fix.text
            }
            (None, Verdict::Note) => false,
            (None, _) => {
                fix.minimum.is_none()
                    && other.rule == finding.rule
                    && other.place.key() == fix.place.key()
            }
        };
        if !fix.place.source.is_file() || all.iter().any(disagrees) {
            finding.fix = None;
        }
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
        edits.iter().for_each(|edit| file.text.replace_range(edit.place.range.clone(), &edit.text));
        file.save()?;
    }
    Ok(fixed)
}
