//! What only a project with `http` has in its deployment files and its README, such as the Service.

use std::path::Path;

use anyhow::Result;
use igo_project::{Project, TextFile};

use super::template::{Template, text_of};
use crate::say;

type Lines = [Option<String>];

/// Follows a switch of `http`. A file that is as it was generated is rewritten. For one that has
/// been edited, the changes are printed.
pub(crate) fn follow_http(project: &Project) -> Result<()> {
    let now = Template::of(project)?;
    let before = Template { serves_http: !now.serves_http, ..now.clone() };
    let (Ok(old), Ok(new)) = (before.render(&project.root), now.render(&project.root)) else {
        say::warning("the settings cannot be read, so the deployment files were not changed");
        return Ok(());
    };
    for ((path, old), new) in old.iter().zip(new.values()).filter(|((_, old), new)| old != new) {
        let Ok(mut file) = TextFile::read(&project.root.join(path)) else { continue };
        if file.text == text_of(old) {
            file.text = text_of(new);
            file.save()?;
            say::status("Updated", path.display());
        } else {
            advise(path, &file.text, &changes(old, new));
        }
    }
    Ok(())
}

/// Neighbouring lines that differ between two renderings.
#[derive(Default)]
struct Change {
    /// The line above them.
    after: String,
    removed: String,
    added: String,
}

fn changes(old: &Lines, new: &Lines) -> Vec<Change> {
    let mut changes = Vec::new();
    let mut current = Change::default();
    for (old, new) in old.iter().zip(new) {
        if old != new {
            current.removed.extend(old.iter().map(|line| format!("{line}\n")));
            current.added.extend(new.iter().map(|line| format!("{line}\n")));
        } else if let Some(line) = old {
            changes.push(current);
            current = Change { after: line.clone(), ..Change::default() };
        }
    }
    changes.push(current);
    changes
}

impl Change {
    /// Whether `text` has the lines that go, or else lacks the lines that come.
    fn is_missing_from(&self, text: &str) -> bool {
        if self.removed.is_empty() {
            !text.contains(&self.added)
        } else {
            text.contains(&self.removed)
        }
    }
}

fn advise(path: &Path, text: &str, changes: &[Change]) {
    let mut diff = String::new();
    for change in changes.iter().filter(|change| change.is_missing_from(text)) {
        diff += &format!("\n\n {}", change.after);
        diff.extend(change.removed.lines().map(|line| format!("\n-{line}")));
        diff.extend(change.added.lines().map(|line| format!("\n+{line}")));
    }
    if !diff.is_empty() {
        let path = path.display();
        say::warning(format_args!(
            "{path} differs from the template, so change it yourself:{diff}\n"
        ));
    }
}
