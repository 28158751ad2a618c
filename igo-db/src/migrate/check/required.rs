//! Finds the columns that an insert must give a value.
//!
//! That follows from `NOT NULL`, but also from a check or a domain that refuses the column's default.
//! The server evaluates those.

use std::collections::HashMap;

use tokio_postgres::{Client, Error, error::SqlState, types::Oid};

use crate::session::last_value;

/// One row for each rule that an omitted column could break, with a query that says whether it does.
/// A domain's rules are not part of its query, so they are in `key`.
///
/// `omitted` has the value that each column gets when an insert omits it, as SQL. The server computes
/// that of an identity or a generated column, so a check on one of those is left out.
const RULES: &str = "
    WITH omitted AS (
        SELECT attrelid, attnum, attname, attnotnull, atttypid, typtype, typnotnull,
            adbin IS NULL AND typdefaultbin IS NULL AS is_null,
            format('(%s)::%s',
                coalesce(pg_get_expr(adbin, adrelid), pg_get_expr(typdefaultbin, 0), 'NULL'),
                format_type(atttypid, atttypmod)) AS value
        FROM pg_attribute
        JOIN pg_class ON pg_class.oid = attrelid
        JOIN pg_type ON pg_type.oid = atttypid
        LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
        WHERE attrelid >= 16384 AND relkind IN ('r', 'p') AND attnum > 0 AND NOT attisdropped
            AND attidentity = '' AND attgenerated = ''
    )
    SELECT attrelid AS table, ARRAY[attnum] AS columns, 'SELECT true' AS query, '' AS key
    FROM omitted WHERE attnotnull AND is_null
    UNION ALL
    SELECT attrelid, ARRAY[attnum], format('SELECT false, %s', value),
        format('%s %s', typnotnull, array(SELECT oid FROM pg_constraint WHERE contypid = atttypid))
    FROM omitted WHERE typtype = 'd'
    UNION ALL
    SELECT conrelid, conkey, format('SELECT (%s) IS FALSE FROM (SELECT %s) AS omitted',
        pg_get_expr(conbin, conrelid), string_agg(format('%s AS %I', value, attname), ', ')), ''
    FROM pg_constraint JOIN omitted ON attrelid = conrelid AND attnum = ANY(conkey)
    WHERE contype = 'c'
    GROUP BY pg_constraint.oid, conrelid, conkey, pg_get_expr(conbin, conrelid)
    HAVING count(*) = cardinality(conkey)";

/// An insert into `table` fails if it omits all of `columns`.
pub(super) struct Required {
    pub(super) table: Oid,
    pub(super) columns: Vec<i16>,
}

/// The answers so far, by their query and key.
#[derive(Default)]
pub(super) struct Probes(HashMap<(String, String), bool>);

impl Probes {
    /// Must be called inside a transaction.
    pub(super) async fn find_required(&mut self, client: &Client) -> Result<Vec<Required>, Error> {
        let mut required = Vec::new();
        for row in client.query_typed(RULES, &[]).await? {
            let rule = (row.get("query"), row.get("key"));
            let is_broken = match self.0.get(&rule) {
                Some(known) => *known,
                None => is_broken(client, row.get("query")).await?,
            };
            self.0.insert(rule, is_broken);
            if is_broken {
                required.push(Required { table: row.get("table"), columns: row.get("columns") });
            }
        }
        Ok(required)
    }
}

async fn is_broken(client: &Client, query: &str) -> Result<bool, Error> {
    const REFUSALS: [SqlState; 2] = [SqlState::NOT_NULL_VIOLATION, SqlState::CHECK_VIOLATION];
    client.batch_execute("SAVEPOINT igo_probe").await?;
    let is_broken = match client.simple_query(query).await {
        Ok(answers) => last_value(&answers) == Some("t"),
        Err(error) => error.code().is_some_and(|code| REFUSALS.contains(code)),
    };
    client.batch_execute("ROLLBACK TO igo_probe; RELEASE igo_probe").await?;
    Ok(is_broken)
}
