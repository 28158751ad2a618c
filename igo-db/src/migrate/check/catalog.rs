//! The objects that a release's statements can name, as the server's catalog has them.

use std::{collections::BTreeMap, fmt};

use tokio_postgres::{Client, Error, Row, types::Oid};

use super::required::{Probes, Required};

/// Each query begins with this. It has the schemas that are not the server's own, of which `public`
/// is left out of a name, and the objects that come and go with an extension.
const PRELUDE: &str = "
    WITH schema AS (
        SELECT oid, CASE nspname WHEN 'public' THEN '' ELSE quote_ident(nspname) || '.' END AS prefix
        FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
    ), of_extension AS (
        SELECT objid FROM pg_depend WHERE deptype = 'e'
    )";

/// A sequence that belongs to a column comes and goes with that column.
const RELATIONS: &str = "
    SELECT class.oid, prefix || quote_ident(relname) AS name, relkind::text, relispartition,
        relispopulated, pg_relation_is_updatable(class.oid, true) AS writes,
        array(SELECT indexrelid FROM pg_index WHERE indrelid = class.oid) AS indexes,
        array(SELECT oid FROM pg_trigger
            WHERE tgrelid = class.oid AND tgtype & 7 = 7 AND tgenabled <> 'D') AS insert_triggers
    FROM pg_class AS class JOIN schema ON schema.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'f', 'v', 'm', 'c', 'S') AND class.oid NOT IN (TABLE of_extension)
        AND NOT EXISTS (SELECT FROM pg_depend WHERE relkind = 'S' AND objid = class.oid
            AND classid = 'pg_class'::regclass AND deptype IN ('a', 'i'))";

const COLUMNS: &str = "
    SELECT attrelid, attnum, quote_ident(attname) AS name, atttypid,
        attidentity = 'a' OR attgenerated <> '' AS is_generated
    FROM pg_attribute
    WHERE attrelid >= 16384 AND attnum > 0 AND NOT attisdropped";

/// No statement calls a trigger's function.
const FUNCTIONS: &str = "
    SELECT function.oid, prefix || quote_ident(proname) AS name, prokind = 'p' AS is_procedure,
        array(SELECT unnest(proargtypes)) AS arguments, pronargdefaults, prorettype,
        array(SELECT coalesce(name, '') FROM unnest(proargmodes, proargnames) AS each (mode, name)
            WHERE mode IN ('o', 'b', 't')) AS result_names,
        array(SELECT type FROM unnest(proargmodes, proallargtypes) AS each (mode, type)
            WHERE mode IN ('o', 'b', 't')) AS result_types
    FROM pg_proc AS function JOIN schema ON schema.oid = pronamespace
    WHERE prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
        AND function.oid NOT IN (TABLE of_extension)";

const ENUMS: &str = "
    SELECT type.oid, prefix || quote_ident(typname) AS name,
        array(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = type.oid) AS labels
    FROM pg_type AS type JOIN schema ON schema.oid = typnamespace
    WHERE typtype = 'e' AND type.oid NOT IN (TABLE of_extension)";

const TYPES: &str = "
    SELECT type.oid, coalesce(element.typname, type.typname)::text AS name,
        element.oid IS NOT NULL AS is_array
    FROM pg_type AS type LEFT JOIN pg_type AS element ON element.typarray = type.oid";

const EXTENSIONS: &str = "SELECT extname::text FROM pg_extension";

#[derive(Clone, Default)]
pub(super) struct Catalog {
    pub(super) relations: BTreeMap<Oid, Relation>,
    pub(super) functions: Vec<Function>,
    pub(super) enums: Vec<Enum>,
    pub(super) extensions: Vec<String>,
}

#[derive(Clone)]
pub(super) struct Relation {
    pub(super) name: String,
    pub(super) kind: RelationKind,
    pub(super) is_partition: bool,
    /// A materialized view without data cannot be read.
    pub(super) is_populated: bool,
    /// One bit each for whether it takes inserts, updates and deletes.
    pub(super) writes: i32,
    pub(super) indexes: Vec<Oid>,
    /// The triggers that run before each row is inserted, and so may fill in a column.
    pub(super) insert_triggers: Vec<Oid>,
    /// By their numbers, which a rename keeps.
    pub(super) columns: BTreeMap<i16, Column>,
    /// An insert fails if it omits all the columns of one of these sets.
    pub(super) required: Vec<Vec<i16>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum RelationKind {
    Table,
    View,
    MaterializedView,
    Type,
    Sequence,
}

#[derive(Clone)]
pub(super) struct Column {
    pub(super) name: String,
    pub(super) type_name: TypeName,
    /// A statement may not give it a value.
    pub(super) is_generated: bool,
}

#[derive(Clone)]
pub(super) struct Function {
    pub(super) oid: Oid,
    pub(super) name: String,
    pub(super) is_procedure: bool,
    pub(super) arguments: Vec<TypeName>,
    /// How many of the arguments have no default.
    pub(super) required_arguments: usize,
    /// The columns that it returns. A single value has no name.
    pub(super) results: Vec<(String, TypeName)>,
}

#[derive(Clone)]
pub(super) struct Enum {
    pub(super) oid: Oid,
    pub(super) name: String,
    pub(super) labels: Vec<String>,
}

/// A type as a driver knows it: by its name, without its schema, length or precision.
#[derive(Clone, PartialEq)]
pub(super) struct TypeName {
    name: String,
    is_array: bool,
}

type Types = BTreeMap<Oid, TypeName>;

impl Catalog {
    /// Must be called inside a transaction.
    pub(super) async fn read(client: &Client, probes: &mut Probes) -> Result<Self, Error> {
        let query = async |sql: &str| client.query_typed(&format!("{PRELUDE} {sql}"), &[]).await;
        let mut types = Types::new();
        for row in query(TYPES).await? {
            let name = TypeName { name: row.get("name"), is_array: row.get("is_array") };
            types.insert(row.get("oid"), name);
        }

        let mut catalog = Self::default();
        for row in query(RELATIONS).await? {
            catalog.relations.insert(row.get("oid"), Relation::from_row(&row));
        }
        for row in query(COLUMNS).await? {
            if let Some(relation) = catalog.relations.get_mut(&row.get("attrelid")) {
                relation.columns.insert(row.get("attnum"), Column::from_row(&row, &types));
            }
        }
        for Required { table, columns } in probes.find_required(client).await? {
            if let Some(relation) = catalog.relations.get_mut(&table) {
                relation.required.push(columns);
            }
        }
        for row in query(FUNCTIONS).await? {
            catalog.functions.push(Function::from_row(&row, &types));
        }
        for row in query(ENUMS).await? {
            let labels = row.get("labels");
            catalog.enums.push(Enum { oid: row.get("oid"), name: row.get("name"), labels });
        }
        catalog.extensions = query(EXTENSIONS).await?.iter().map(|row| row.get(0)).collect();
        Ok(catalog)
    }

    pub(super) fn relation_named(&self, name: &str) -> Option<(Oid, &Relation)> {
        let (oid, relation) = self.relations.iter().find(|(_, relation)| relation.name == name)?;
        Some((*oid, relation))
    }
}

impl Relation {
    fn from_row(row: &Row) -> Self {
        let kind = match row.get("relkind") {
            "v" => RelationKind::View,
            "m" => RelationKind::MaterializedView,
            "c" => RelationKind::Type,
            "S" => RelationKind::Sequence,
            _ => RelationKind::Table,
        };
        Self {
            name: row.get("name"),
            kind,
            is_partition: row.get("relispartition"),
            is_populated: row.get("relispopulated"),
            writes: row.get("writes"),
            indexes: row.get("indexes"),
            insert_triggers: row.get("insert_triggers"),
            columns: BTreeMap::new(),
            required: Vec::new(),
        }
    }

    pub(super) fn column_named(&self, name: &str) -> Option<(i16, &Column)> {
        let (number, column) = self.columns.iter().find(|(_, column)| column.name == name)?;
        Some((*number, column))
    }
}

impl Column {
    fn from_row(row: &Row, types: &Types) -> Self {
        Self {
            name: row.get("name"),
            type_name: types[&row.get("atttypid")].clone(),
            is_generated: row.get("is_generated"),
        }
    }
}

impl Function {
    fn from_row(row: &Row, types: &Types) -> Self {
        let types_in = |column| -> Vec<TypeName> {
            row.get::<_, Vec<Oid>>(column).iter().map(|oid| types[oid].clone()).collect()
        };
        let result_names: Vec<String> = row.get("result_names");
        let mut results: Vec<_> = result_names.into_iter().zip(types_in("result_types")).collect();
        if results.is_empty() {
            results.push((String::new(), types[&row.get("prorettype")].clone()));
        }
        let arguments = types_in("arguments");
        let defaults: i16 = row.get("pronargdefaults");
        Self {
            oid: row.get("oid"),
            name: row.get("name"),
            is_procedure: row.get("is_procedure"),
            required_arguments: arguments.len() - usize::from(defaults.unsigned_abs()),
            arguments,
            results,
        }
    }
}

impl TypeName {
    /// Whether one Rust type serves for both, in tokio-postgres and in sqlx.
    pub(super) fn reads_like(&self, other: &Self) -> bool {
        const ALIKE: [&[&str]; 3] = [
            &["text", "varchar", "bpchar", "name", "citext"],
            &["json", "jsonb"],
            &["bit", "varbit"],
        ];
        let has_both = |names: &&[&str]| {
            names.contains(&self.name.as_str()) && names.contains(&other.name.as_str())
        };
        self.is_array == other.is_array && (self.name == other.name || ALIKE.iter().any(has_both))
    }
}

impl fmt::Display for TypeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, if self.is_array { "[]" } else { "" })
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            _ if self.is_partition => "partition",
            RelationKind::Table => "table",
            RelationKind::View => "view",
            RelationKind::MaterializedView => "materialized view",
            RelationKind::Type => "type",
            RelationKind::Sequence => "sequence",
        };
        write!(f, "{kind} {}", self.name)
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_procedure { "procedure" } else { "function" };
        let arguments: Vec<_> = self.arguments.iter().map(TypeName::to_string).collect();
        write!(f, "{kind} {}({})", self.name, arguments.join(", "))
    }
}
