//! What this session's transaction has done so far, by the server's own locks and counters.

use std::{collections::BTreeMap, fmt};

use tokio_postgres::{
    Client, Error, Row,
    types::{Oid, Type},
};

use super::catalog::Catalog;

const TABLES: &str = "
    SELECT class.oid, relfilenode, reltablespace, relispartition, relispopulated,
        pg_stat_get_xact_numscans(class.oid) AS scans,
        (SELECT coalesce(sum(pg_stat_get_xact_numscans(indexrelid)), 0)::int8
            FROM pg_index WHERE indrelid = class.oid) AS index_scans,
        array(SELECT indexrelid FROM pg_index WHERE indrelid = class.oid ORDER BY 1) AS indexes,
        array(SELECT index.relfilenode FROM pg_index JOIN pg_class AS index ON index.oid = indexrelid
            WHERE indrelid = class.oid ORDER BY indexrelid) AS index_files,
        (SELECT count(*) FROM pg_constraint
            WHERE conrelid = class.oid AND contype IN ('p', 'u')) AS keys,
        (SELECT count(*) FROM pg_constraint
            WHERE conrelid = class.oid AND contype IN ('c', 'f') AND convalidated) AS validated,
        (SELECT count(*) FROM pg_attribute
            WHERE attrelid = class.oid AND attnum > 0 AND attnotnull) AS not_null,
        array(SELECT relid::oid FROM pg_partition_ancestors(class.oid)) AS ancestors
    FROM pg_class AS class
    WHERE class.oid = ANY($1) AND relkind IN ('r', 'm', 'p')";

const LOCKS: &str = "
    SELECT relation, mode FROM pg_locks
    WHERE pid = pg_backend_pid() AND locktype = 'relation' AND granted";

/// `pg_shdepend` is shared, but it has a row for every object of every database.
const CATALOG_CHANGES: &str = "
    SELECT coalesce(sum(changes) FILTER (WHERE relisshared), 0)::int8 AS of_server,
        coalesce(sum(changes) FILTER (WHERE NOT relisshared), 0)::int8 AS of_database
    FROM pg_class, LATERAL (SELECT pg_stat_get_xact_tuples_inserted(oid)
        + pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid)) AS row (changes)
    WHERE oid < 16384 AND relkind = 'r' AND relname <> 'pg_shdepend'";

/// The locks on a table that matter here, from the weakest to the strongest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lock {
    RowExclusive,
    ShareUpdateExclusive,
    Share,
    ShareRowExclusive,
    Exclusive,
    AccessExclusive,
}

pub(super) struct Activity {
    /// Those of the previous release's tables that still exist.
    pub(super) tables: BTreeMap<Oid, Table>,
    /// The strongest lock on each table and index.
    locks: BTreeMap<Oid, Lock>,
}

pub(super) struct Table {
    /// A rewrite puts the rows in a new file.
    pub(super) file: Oid,
    pub(super) tablespace: Oid,
    /// How often it has been read from end to end, which also counts the building of an index.
    pub(super) scans: i64,
    pub(super) index_scans: i64,
    /// The file of each index.
    pub(super) indexes: BTreeMap<Oid, Oid>,
    /// How many primary keys and unique constraints it has.
    pub(super) keys: i64,
    /// How many of its checks and foreign keys are known to hold for every row.
    pub(super) validated_constraints: i64,
    pub(super) not_null_columns: i64,
    pub(super) is_partition: bool,
    /// False only for a materialized view that has been refreshed `with no data`.
    pub(super) is_populated: bool,
    /// For a partition, itself and then the tables that it is part of.
    pub(super) ancestors: Vec<Oid>,
}

/// How many rows of the catalogs have been written.
pub(super) struct CatalogChanges {
    pub(super) of_server: i64,
    pub(super) of_database: i64,
}

impl Activity {
    pub(super) async fn read(client: &Client, deployed: &Catalog) -> Result<Self, Error> {
        let oids: Vec<_> = deployed.relations.keys().collect();
        let mut tables = BTreeMap::new();
        for row in client.query_typed(TABLES, &[(&oids, Type::OID_ARRAY)]).await? {
            tables.insert(row.get("oid"), Table::from_row(&row));
        }
        let mut locks = BTreeMap::new();
        for row in client.query_typed(LOCKS, &[]).await? {
            let Some(lock) = Lock::named(row.get("mode")) else { continue };
            let strongest = locks.entry(row.get("relation")).or_insert(lock);
            *strongest = lock.max(*strongest);
        }
        Ok(Self { tables, locks })
    }

    pub(super) fn lock_on(&self, relation: Oid) -> Option<Lock> {
        self.locks.get(&relation).copied()
    }
}

impl Table {
    fn from_row(row: &Row) -> Self {
        let indexes: Vec<Oid> = row.get("indexes");
        let index_files: Vec<Oid> = row.get("index_files");
        Self {
            file: row.get("relfilenode"),
            tablespace: row.get("reltablespace"),
            scans: row.get("scans"),
            index_scans: row.get("index_scans"),
            indexes: indexes.into_iter().zip(index_files).collect(),
            keys: row.get("keys"),
            validated_constraints: row.get("validated"),
            not_null_columns: row.get("not_null"),
            is_partition: row.get("relispartition"),
            is_populated: row.get("relispopulated"),
            ancestors: row.get("ancestors"),
        }
    }
}

impl CatalogChanges {
    pub(super) async fn so_far(client: &Client) -> Result<Self, Error> {
        let row = client.query_typed_one(CATALOG_CHANGES, &[]).await?;
        Ok(Self { of_server: row.get("of_server"), of_database: row.get("of_database") })
    }
}

impl Lock {
    fn named(mode: &str) -> Option<Self> {
        match mode {
            "RowExclusiveLock" => Some(Self::RowExclusive),
            "ShareUpdateExclusiveLock" => Some(Self::ShareUpdateExclusive),
            "ShareLock" => Some(Self::Share),
            "ShareRowExclusiveLock" => Some(Self::ShareRowExclusive),
            "ExclusiveLock" => Some(Self::Exclusive),
            "AccessExclusiveLock" => Some(Self::AccessExclusive),
            _ => None,
        }
    }

    pub(super) fn stops_writers(self) -> bool {
        self >= Self::Share
    }

    pub(super) fn stops_readers(self) -> bool {
        self == Self::AccessExclusive
    }
}

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::RowExclusive => "a ROW EXCLUSIVE lock",
            Self::ShareUpdateExclusive => "a SHARE UPDATE EXCLUSIVE lock",
            Self::Share => "a SHARE lock",
            Self::ShareRowExclusive => "a SHARE ROW EXCLUSIVE lock",
            Self::Exclusive => "an EXCLUSIVE lock",
            Self::AccessExclusive => "an ACCESS EXCLUSIVE lock",
        })
    }
}
