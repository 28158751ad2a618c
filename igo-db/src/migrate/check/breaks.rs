//! Finds the changes that can make the previous release's statements fail.
//!
//! A statement names its objects, so they are compared by name. An object's id only tells a rename
//! from a drop.

use tokio_postgres::types::Oid;

use super::{
    catalog::{Catalog, Enum, Function, Relation, RelationKind, TypeName},
    finding::{Kind, Remark},
};

const USES_FAIL: &str = "Requests of the previous release that use it fail.";
const DROP_LATER: &str = "First deploy a release that no longer uses it. Drop it in a later one, in \
                          a file with the line `-- igo: allow breaks`.";
const REPLACE_COLUMN: &str = "Add a new column, and deploy a release that writes both. Fill the old \
                              rows in batches, move the readers over, and drop the old column in a \
                              later release.";

pub(super) struct Breakage {
    /// What is broken. It stays the same from one statement to the next.
    pub(super) subject: String,
    /// The table whose lock the change has taken.
    pub(super) relation: Option<Oid>,
    pub(super) remark: Remark,
}

pub(super) fn compare(deployed: &Catalog, current: &Catalog) -> Vec<Breakage> {
    let mut comparison = Comparison { current, relation: None, found: Vec::new() };
    for (&oid, relation) in &deployed.relations {
        comparison.relation = Some(oid);
        comparison.compare_relation(oid, relation);
    }
    comparison.relation = None;
    for function in &deployed.functions {
        comparison.compare_function(function, deployed);
    }
    for old in &deployed.enums {
        comparison.compare_enum(old);
    }
    for name in deployed.extensions.iter().filter(|name| !current.extensions.contains(name)) {
        comparison.gone(format!("extension {name}"), None, "");
    }
    comparison.found
}

struct Comparison<'a> {
    current: &'a Catalog,
    /// The relation that is being compared.
    relation: Option<Oid>,
    found: Vec<Breakage>,
}

impl Comparison<'_> {
    fn compare_relation(&mut self, oid: Oid, old: &Relation) {
        let same_object = self.current.relations.get(&oid);
        // A partition has the columns of its table, which gets the remarks about them.
        if let Some(new) = same_object.filter(|_| !old.is_partition) {
            self.compare_required(old, new, Some);
        }
        let Some((new_oid, new)) = self.current.relation_named(&old.name) else {
            let advice = match old.kind {
                RelationKind::Table | RelationKind::View | RelationKind::MaterializedView => {
                    "In the same transaction, create a view of it under the old name. Drop that in a \
                     later release."
                }
                RelationKind::Type | RelationKind::Sequence => "Keep the old name.",
            };
            self.gone(old.to_string(), same_object.map(|new| &*new.name), advice);
            return;
        };
        if old.is_partition {
            return;
        }
        if new_oid != oid {
            let old_number = |number| Some(old.column_named(&new.columns[&number].name)?.0);
            self.compare_required(old, new, old_number);
        }
        self.compare_columns(old, new, new_oid == oid);
        if old.is_populated && !new.is_populated {
            let summary =
                format!("This leaves {old} without data, so it cannot be read. {USES_FAIL}");
            self.fail(format!("data of {old}"), summary, "Leave out `with no data`.");
        }
        if old.writes & !new.writes != 0 {
            let summary = format!(
                "After this, {old} cannot be written to. Requests of the previous release that do \
                 so fail."
            );
            let advice = "Keep it a plain view of one table, or give it `instead of` triggers.";
            self.fail(format!("writes to {old}"), summary, advice);
        }
    }

    fn compare_columns(&mut self, old: &Relation, new: &Relation, is_same_object: bool) {
        for (number, column) in &old.columns {
            let subject = format!("column {} of {old}", column.name);
            let Some((_, now)) = new.column_named(&column.name) else {
                let renamed = new.columns.get(number).filter(|_| is_same_object);
                self.gone(subject, renamed.map(|column| &*column.name), REPLACE_COLUMN);
                continue;
            };
            if !now.type_name.reads_like(&column.type_name) {
                let summary = format!(
                    "This changes {subject} from {} to {}, which needs another Rust type. {USES_FAIL}",
                    column.type_name, now.type_name
                );
                self.fail(subject, summary, REPLACE_COLUMN);
            } else if now.is_generated && !column.is_generated {
                let summary = format!(
                    "After this, {subject} takes no value from a statement. Requests of the previous \
                     release that give it one fail."
                );
                self.fail(subject, summary, "Use `generated by default`, or add a new column.");
            }
        }
    }

    /// `old_number` gives the number that a column of `new` has in `old`.
    fn compare_required(
        &mut self,
        old: &Relation,
        new: &Relation,
        old_number: impl Fn(i16) -> Option<i16>,
    ) {
        if old.kind != RelationKind::Table {
            return;
        }
        for columns in &new.required {
            let known: Vec<_> = columns.iter().filter_map(|number| old_number(*number)).collect();
            let is_among_known = |set: &Vec<i16>| set.iter().all(|number| known.contains(number));
            if old.required.iter().any(is_among_known) {
                continue;
            }
            let names: Vec<_> = columns.iter().map(|number| &*new.columns[number].name).collect();
            let names = names.join(" and ");
            let summary = format!(
                "After this, an insert into {old} that omits {names} fails. The previous release's \
                 requests fail if they make such inserts."
            );
            let advice = "Give the column a default. Or first deploy a release that always writes \
                          it, and require it in a later one, in a file with the line \
                          `-- igo: allow breaks`.";
            let may_be_filled_in =
                new.insert_triggers.iter().any(|trigger| !old.insert_triggers.contains(trigger));
            let remark = if may_be_filled_in {
                Remark::note(Kind::Breaks, summary, "Make sure that the new trigger fills it in.")
            } else {
                Remark::failure(Kind::Breaks, summary, advice)
            };
            self.add(format!("{names} required in {old}"), remark);
        }
    }

    /// Every call that the old function took must still have one function that takes it.
    fn compare_function(&mut self, old: &Function, deployed: &Catalog) {
        const ADD_NEW: &str = "Add the new function beside the old one, under another name if calls \
                               would be ambiguous. Drop the old one in a later release.";
        for count in old.required_arguments..=old.arguments.len() {
            let call = Call { function: old, arguments: &old.arguments[..count] };
            let Some(new) = call.taken_by(self.current, TypeName::reads_like).next() else {
                let same_object = self.current.functions.iter().find(|new| new.oid == old.oid);
                let new_name = same_object.map(|new| &*new.name).filter(|name| *name != old.name);
                self.gone(old.to_string(), new_name, ADD_NEW);
                return;
            };
            let is_ambiguous = |catalog| call.taken_by(catalog, TypeName::eq).count() > 1;
            let change = if is_ambiguous(self.current) && !is_ambiguous(deployed) {
                format!("This makes a call of {old} ambiguous.")
            } else if !returns_all_of(
                call.taken_by(self.current, TypeName::eq).next().unwrap_or(new),
                old,
            ) {
                format!("This changes what {old} returns.")
            } else {
                continue;
            };
            self.fail(old.to_string(), format!("{change} {USES_FAIL}"), ADD_NEW);
            return;
        }
    }

    fn compare_enum(&mut self, old: &Enum) {
        let enums = &self.current.enums;
        let Some(new) = enums.iter().find(|new| new.name == old.name) else {
            let same_object = enums.iter().find(|new| new.oid == old.oid);
            let subject = format!("enum {}", old.name);
            self.gone(subject, same_object.map(|new| &*new.name), "Keep the old name.");
            return;
        };
        for label in old.labels.iter().filter(|label| !new.labels.contains(label)) {
            let subject = format!("label '{label}' of enum {}", old.name);
            let summary = format!("This removes or renames {subject}. {USES_FAIL}");
            let advice = "Add the new label, deploy a release that reads both and writes the new one, \
                          and then change the rows in batches.";
            self.fail(subject, summary, advice);
        }
        for label in new.labels.iter().filter(|label| !old.labels.contains(label)) {
            let subject = format!("label '{label}' of enum {}", old.name);
            let summary = format!(
                "This adds {subject}. If the previous release derives `FromSql` or `ToSql` for that \
                 enum, its requests fail, since the derived code checks the whole list of labels."
            );
            let advice = "If so, first deploy a release that reads and writes the column as text.";
            self.add(subject, Remark::note(Kind::Breaks, summary, advice));
        }
    }

    /// `rename_advice` is for an object that still exists under `new_name`.
    fn gone(&mut self, subject: String, new_name: Option<&str>, rename_advice: &str) {
        let (summary, advice) = match new_name {
            Some(name) => (format!("This renames {subject} to {name}. {USES_FAIL}"), rename_advice),
            None => (format!("This drops {subject}. {USES_FAIL}"), DROP_LATER),
        };
        self.fail(subject, summary, advice);
    }

    fn fail(&mut self, subject: String, summary: String, advice: &str) {
        self.add(subject, Remark::failure(Kind::Breaks, summary, advice));
    }

    fn add(&mut self, subject: String, remark: Remark) {
        self.found.push(Breakage { subject, relation: self.relation, remark });
    }
}

/// One way in which the previous release may call a function.
struct Call<'a> {
    function: &'a Function,
    arguments: &'a [TypeName],
}

impl Call<'_> {
    fn taken_by<'a>(
        &'a self,
        catalog: &'a Catalog,
        fits: fn(&TypeName, &TypeName) -> bool,
    ) -> impl Iterator<Item = &'a Function> {
        catalog.functions.iter().filter(move |candidate| {
            let counts = candidate.required_arguments..=candidate.arguments.len();
            candidate.name == self.function.name
                && candidate.is_procedure == self.function.is_procedure
                && counts.contains(&self.arguments.len())
                && self
                    .arguments
                    .iter()
                    .zip(&candidate.arguments)
                    .all(|(given, own)| fits(given, own))
        })
    }
}

fn returns_all_of(new: &Function, old: &Function) -> bool {
    old.results.iter().all(|(name, type_name)| {
        new.results
            .iter()
            .any(|(new_name, new_type)| new_name == name && new_type.reads_like(type_name))
    })
}
