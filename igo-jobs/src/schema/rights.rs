//! Finds the rights that the app's role lacks. Without them it would look healthy, and do nothing.

use igo_core::{
    Result,
    anyhow::{bail, ensure},
};
use igo_db::Db;

/// What the app wants to do with the queue.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Enqueue,
    Run,
    Cron,
}

const NEEDED: [(Purpose, &str, &str); 11] = [
    (Purpose::Enqueue, "_private_jobs", "SELECT INSERT UPDATE"),
    (Purpose::Enqueue, "_private_tasks", "SELECT INSERT"),
    (Purpose::Enqueue, "_private_job_queues", "SELECT INSERT"),
    (Purpose::Enqueue, "_private_job_retirements", "INSERT"),
    (Purpose::Run, "_private_jobs", "DELETE"),
    (Purpose::Run, "_private_job_queues", "UPDATE"),
    (Purpose::Run, "_private_job_retirements", "SELECT"),
    (Purpose::Run, "_private_workers", "SELECT INSERT UPDATE DELETE"),
    (Purpose::Run, "igo_pauses", "SELECT"),
    (Purpose::Cron, "_private_known_crontabs", "SELECT INSERT UPDATE"),
    (Purpose::Cron, "igo_cron_lines", "SELECT INSERT UPDATE"),
];

/// A row for each table, in their order: the privileges that are missing, and whether row-level
/// security hides every row.
const MISSING_ON_TABLES: &str = "
    select array(select privilege from unnest(string_to_array(privileges, ' ')) as privilege
                 where not has_table_privilege(relation, privilege)),
           row_security_active(relation) and not exists (
               select from pg_policy, unnest(polroles) as role
               where polrelid = relation
               and case when role = 0 then true else pg_has_role(role, 'usage') end
           )
    from unnest($1::text[], $2::text[]) with ordinality as needed (name, privileges, place),
    lateral (select ('graphile_worker.' || name)::regclass) as found (relation)
    order by place";
const MISSING_ON_FUNCTIONS: &str = r"
    select current_user::text, exists (
        select from pg_proc where pronamespace = 'graphile_worker'::regnamespace
        and proname like 'igo\_%' and not has_function_privilege(oid, 'execute')
    )";

#[derive(Debug)]
pub(crate) struct MissingRights {
    role: String,
    rights: Vec<(Purpose, String)>,
}

impl MissingRights {
    pub(crate) async fn find(db: &Db) -> Result<Self> {
        let tables = NEEDED.map(|(_, table, _)| table);
        let privileges = NEEDED.map(|(_, _, privileges)| privileges);
        let rows = db.query(MISSING_ON_TABLES, &[&&tables[..], &&privileges[..]]).await?;

        let mut rights = Vec::new();
        for ((purpose, table, _), row) in NEEDED.into_iter().zip(rows) {
            let missing: Vec<&str> = row.get(0);
            if !missing.is_empty() {
                rights
                    .push((purpose, format!("{} on graphile_worker.{table}", missing.join(", "))));
            }
            let right = (purpose, "BYPASSRLS, for the tables' row-level security".to_owned());
            if row.get(1) && !rights.contains(&right) {
                rights.push(right);
            }
        }
        let row = db.query_one(MISSING_ON_FUNCTIONS, &[]).await?;
        if row.get(1) {
            rights.push((Purpose::Enqueue, "EXECUTE on the functions in graphile_worker".into()));
        }
        Ok(Self { role: row.get(0), rights })
    }

    /// Fails if a right for `purpose` is missing.
    pub(crate) fn allow(&self, purpose: Purpose) -> Result {
        let for_purpose = self.rights.iter().filter(|(needed_for, _)| *needed_for == purpose);
        let missing: Vec<_> = for_purpose.map(|(_, right)| right.as_str()).collect();
        let action = match purpose {
            Purpose::Enqueue => "enqueue jobs",
            Purpose::Run => "run jobs",
            Purpose::Cron => "schedule cron jobs",
        };
        ensure!(
            missing.is_empty(),
            "the role {:?} cannot {action}. Connect as the owner of the schema graphile_worker, or \
             give the role what it lacks: {}",
            self.role,
            missing.join("; "),
        );
        Ok(())
    }
}

/// Fails if the schema exists, and the role may not look into it.
pub(super) async fn require_usage(db: &Db) -> Result {
    const LACKS_USAGE: &str = "
        select current_user::text from pg_namespace
        where nspname = 'graphile_worker' and not has_schema_privilege(oid, 'usage')";
    if let Some(row) = db.query_opt(LACKS_USAGE, &[]).await? {
        bail!("the role {:?} lacks USAGE on the schema graphile_worker", row.get::<_, &str>(0));
    }
    Ok(())
}

/// Fails unless the role may add indexes to the table of jobs.
pub(super) async fn require_ownership(db: &Db) -> Result {
    const OTHER_OWNER: &str = "
        select pg_get_userbyid(relowner)::text from pg_class
        where oid = 'graphile_worker._private_jobs'::regclass and not pg_has_role(relowner, 'usage')";
    if let Some(row) = db.query_opt(OTHER_OWNER, &[]).await? {
        let owner: &str = row.get(0);
        bail!("this release adds to its tables, so run `migrate` as their owner, {owner:?}");
    }
    Ok(())
}
