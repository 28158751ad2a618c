//! Finds the statements that keep a table locked for a time that grows with its size.

use std::collections::{BTreeMap, BTreeSet};

use tokio_postgres::types::Oid;

use super::{
    activity::{Activity, Lock, Table},
    catalog::{Catalog, Relation, RelationKind},
    finding::{Kind, Remark},
};
use crate::migrate::statement::Way;

/// What one transaction has done so far.
#[derive(Default)]
pub(super) struct Blocks {
    /// The line from which on each table has been locked against the service.
    locked_since: BTreeMap<Oid, usize>,
    /// The tables that have been truncated, and that take no time to read from then on.
    emptied: BTreeSet<Oid>,
}

/// What a statement has done with every row of a table.
#[derive(Clone, Copy, PartialEq)]
enum Work {
    Rewrite,
    Refresh,
    BuildIndex,
    BuildKey,
    RebuildIndex,
    ValidateConstraint,
    ValidateNotNull,
    ValidatePartition,
    Read,
}

impl Blocks {
    /// Judges one statement by the state `before` and `after` it.
    pub(super) fn judge(
        &mut self,
        deployed: &Catalog,
        before: &Activity,
        after: &Activity,
        line: usize,
    ) -> Vec<Remark> {
        for (&oid, table) in &after.tables {
            if stopping_lock(deployed, oid, table, after).is_some() {
                self.locked_since.entry(oid).or_insert(line);
            }
        }
        let mut failures = BTreeMap::new();
        let mut notes = BTreeMap::new();
        for (&oid, table) in &after.tables {
            let relation = &deployed.relations[&oid];
            let Some(earlier) = before.tables.get(&oid) else { continue };
            if relation.kind == RelationKind::Table && is_truncated(earlier, table) {
                self.emptied.insert(oid);
            }
            let Some(work) = Work::between(relation, earlier, table) else { continue };
            if self.emptied.contains(&oid) || !table.is_populated {
                continue;
            }
            // The partitions of one table get one remark.
            let root = *table.ancestors.last().unwrap_or(&oid);
            if let Some(lock) = stopping_lock(deployed, oid, table, after) {
                let earlier_line = Some(self.locked_since[&oid]).filter(|since| *since < line);
                failures.entry(root).or_insert_with(|| failure(relation, work, lock, earlier_line));
            } else if let Some(note) = self.note(deployed, oid, after) {
                notes.entry(root).or_insert(note);
            }
        }
        if failures.is_empty() {
            notes.into_values().collect()
        } else {
            failures.into_values().collect()
        }
    }

    /// Judges a statement whose locks could not be seen, by the files that it has left.
    pub(super) fn judge_by_traces(
        deployed: &Catalog,
        before: &Activity,
        after: &Activity,
        way: Way,
    ) -> Vec<Remark> {
        if way == Way::Concurrently {
            return Vec::new();
        }
        let mut remarks = Vec::new();
        for (oid, table) in &after.tables {
            let relation = &deployed.relations[oid];
            let Some(earlier) = before.tables.get(oid) else { continue };
            if table.file != earlier.file {
                remarks.push(failure(relation, Work::Rewrite, Lock::AccessExclusive, None));
            } else if let Some(work) = Work::on_indexes(earlier, table) {
                remarks.push(failure(relation, work, Lock::Share, None));
            }
        }
        if way == Way::SelfCommitting {
            let summary = "This statement commits by itself, so the check cannot see its locks, and \
                           it waits for them without a limit.";
            let advice = "Let it only change rows, and change tables in statements of their own.";
            remarks.push(Remark::note(Kind::Blocks, summary.to_owned(), advice));
        }
        remarks
    }

    /// A scan of a table that is not locked may still keep others waiting.
    fn note(&self, deployed: &Catalog, scanned: Oid, activity: &Activity) -> Option<Remark> {
        let relation = &deployed.relations[&scanned];
        for (oid, since) in &self.locked_since {
            let Some(table) = activity.tables.get(oid) else { continue };
            let Some(lock) = stopping_lock(deployed, *oid, table, activity) else { continue };
            let summary = format!(
                "This reads all of {relation} while the transaction holds {lock} on {}. {}",
                deployed.relations[oid],
                what_users_see(lock)
            );
            let advice = format!("If {relation} is large, add a `commit;` after line {since}.");
            return Some(Remark::note(Kind::Blocks, summary, advice));
        }
        if activity.lock_on(scanned) == Some(Lock::RowExclusive) {
            let summary = format!(
                "This goes through all of {relation} under {}, and each row that it changes stays \
                 locked until the commit. Requests that change those rows wait.",
                Lock::RowExclusive
            );
            let advice = "If the rows are many, change them in batches that each commit.";
            return Some(Remark::note(Kind::Blocks, summary, advice));
        }
        None
    }
}

/// The strongest lock that keeps the service's queries from this table. A query also locks the
/// tables that a partition is part of, and the table's indexes.
fn stopping_lock(deployed: &Catalog, oid: Oid, table: &Table, activity: &Activity) -> Option<Lock> {
    let relation = &deployed.relations[&oid];
    let in_use =
        table.ancestors.iter().filter(|ancestor| deployed.relations.contains_key(ancestor));
    let of_tables = in_use.chain([&oid]).filter_map(|oid| activity.lock_on(*oid));
    let of_indexes = relation.indexes.iter().filter_map(|index| activity.lock_on(*index));
    let strongest = of_tables.chain(of_indexes).max()?;
    // Nobody writes to a materialized view.
    let has_writers = relation.kind != RelationKind::MaterializedView;
    Some(strongest).filter(|lock| lock.stops_readers() || (has_writers && lock.stops_writers()))
}

/// `TRUNCATE` also makes a new file, but reads only that one, to build each index.
fn is_truncated(before: &Table, after: &Table) -> bool {
    let reads = (after.scans - before.scans) + (after.index_scans - before.index_scans);
    after.file != before.file
        && after.tablespace == before.tablespace
        && reads <= after.indexes.len() as i64
}

impl Work {
    fn between(relation: &Relation, before: &Table, after: &Table) -> Option<Self> {
        if after.file != before.file {
            let is_view = relation.kind == RelationKind::MaterializedView;
            return Some(if is_view { Self::Refresh } else { Self::Rewrite });
        }
        let has_validated = after.validated_constraints > before.validated_constraints;
        // A foreign key may be validated through an index, which is then read from end to end.
        let has_read_index = has_validated && after.index_scans > before.index_scans;
        let on_indexes = Self::on_indexes(before, after);
        let has_read = after.scans > before.scans || has_read_index;
        if !has_read {
            // An index that moves to another tablespace is copied, and the table is not read.
            return on_indexes.filter(|work| *work == Self::RebuildIndex);
        }
        Some(if let Some(work) = on_indexes {
            work
        } else if after.is_partition && !before.is_partition {
            Self::ValidatePartition
        } else if has_validated {
            Self::ValidateConstraint
        } else if after.not_null_columns > before.not_null_columns {
            Self::ValidateNotNull
        } else {
            Self::Read
        })
    }

    fn on_indexes(before: &Table, after: &Table) -> Option<Self> {
        let is_new_file = |file| !before.indexes.values().any(|old| old == file);
        let (index, _) = after.indexes.iter().find(|(_, file)| is_new_file(*file))?;
        Some(if before.indexes.contains_key(index) {
            Self::RebuildIndex
        } else if after.keys > before.keys {
            Self::BuildKey
        } else {
            Self::BuildIndex
        })
    }

    fn verb(self) -> &'static str {
        match self {
            Self::Rewrite => "rewrites",
            Self::Refresh => "refills",
            Self::BuildIndex | Self::BuildKey => "builds an index on",
            Self::RebuildIndex => "rebuilds an index of",
            Self::ValidateConstraint | Self::ValidateNotNull | Self::ValidatePartition => {
                "checks every row of"
            }
            Self::Read => "reads all of",
        }
    }

    fn safe_way(self, relation: &Relation) -> &'static str {
        match self {
            Self::Rewrite => {
                "Add a column without a default or with a constant one, set any other default in a \
                 second statement, and fill the rows in batches. For a new type, add a new column. To \
                 compact a table, use a tool such as pg_repack."
            }
            Self::Refresh => {
                "Use `refresh materialized view concurrently`, which needs a unique index on the view."
            }
            Self::BuildIndex | Self::BuildKey if relation.is_partition => {
                "Create the index `on only` the partitioned table, build each partition's index \
                 `concurrently` in a `-- no-transaction` file, and attach those with `alter index`."
            }
            Self::BuildIndex => "Use `create index concurrently`, in a `-- no-transaction` file.",
            Self::BuildKey => {
                "Use `create unique index concurrently` in a `-- no-transaction` file, and then add \
                 the constraint `using index`."
            }
            Self::RebuildIndex => "Use `reindex … concurrently`, in a `-- no-transaction` file.",
            Self::ValidateConstraint => {
                "Add the constraint as `not valid`, then `commit;`, and then `validate constraint`."
            }
            Self::ValidateNotNull => {
                "Add `check (… is not null) not valid`, `commit;`, validate it, `commit;`, and then \
                 `set not null`, which needs no scan behind that check."
            }
            Self::ValidatePartition => {
                "Add a check that matches the partition's bounds as `not valid`, `commit;`, validate \
                 it, `commit;`, and then attach the table."
            }
            Self::Read => {
                "Change the table and go through its rows in separate transactions. If this is a \
                 default partition, first give it a validated check that excludes the new bounds."
            }
        }
    }
}

/// `locked_at` is the earlier line that has taken the lock, if it was not this statement.
fn failure(relation: &Relation, work: Work, lock: Lock, locked_at: Option<usize>) -> Remark {
    let verb = work.verb();
    let seen = what_users_see(lock);
    let Some(line) = locked_at else {
        let summary = format!("This {verb} {relation} under {lock}. {seen}");
        return Remark::failure(Kind::Blocks, summary, work.safe_way(relation));
    };
    let summary = format!("This {verb} {relation} under {lock}, held since line {line}. {seen}");
    let mut advice = format!("Add a `commit;` after line {line}, which releases that lock.");
    if work != Work::Read {
        advice += &format!(" {}", work.safe_way(relation));
    }
    Remark::failure(Kind::Blocks, summary, advice)
}

fn what_users_see(lock: Lock) -> String {
    let requests = if lock.stops_readers() { "reads or writes" } else { "writes" };
    format!(
        "Every request that {requests} it hangs until the commit, the longer the more rows there are."
    )
}
