//! Follows the new files statement by statement, and collects what there is to say about them.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use tokio_postgres::{Client, Error};

use super::{
    activity::Activity,
    blocks::Blocks,
    breaks::{self, Breakage},
    catalog::Catalog,
    finding::Remark,
    required::Probes,
};
use crate::migrate::statement::Way;

pub(super) struct Judge {
    /// What the previous release has.
    deployed: Catalog,
    current: Catalog,
    probes: Probes,
    /// The state after the transaction's previous statement.
    activity: Option<Activity>,
    blocks: Blocks,
    /// What would be broken if the transaction committed now, by its subject.
    suspects: BTreeMap<String, Suspect>,
    /// The subjects that have a remark.
    broken: BTreeSet<String>,
    remarks: Vec<(usize, Remark)>,
}

struct Suspect {
    /// The statement that has broken it.
    line: usize,
    remark: Remark,
}

impl Judge {
    pub(super) async fn new(client: &Client) -> Result<Self, Error> {
        let mut probes = Probes::default();
        let deployed = read_in_own_transaction(client, &mut probes).await?;
        Ok(Self {
            current: deployed.clone(),
            deployed,
            probes,
            activity: None,
            blocks: Blocks::default(),
            suspects: BTreeMap::new(),
            broken: BTreeSet::new(),
            remarks: Vec::new(),
        })
    }

    pub(super) fn remark(&mut self, line: usize, remark: Remark) {
        self.remarks.push((line, remark));
    }

    pub(super) fn take_remarks(&mut self) -> Vec<(usize, Remark)> {
        mem::take(&mut self.remarks)
    }

    pub(super) async fn before_statement(&mut self, client: &Client) -> Result<(), Error> {
        if self.activity.is_none() {
            self.activity = Some(Activity::read(client, &self.deployed).await?);
        }
        Ok(())
    }

    pub(super) async fn after_statement(
        &mut self,
        client: &Client,
        line: usize,
        has_changed_catalog: bool,
    ) -> Result<(), Error> {
        let before = self.activity.take().expect("read before the statement");
        let after = Activity::read(client, &self.deployed).await?;
        for remark in self.blocks.judge(&self.deployed, &before, &after, line) {
            self.remark(line, remark);
        }
        self.activity = Some(after);
        if has_changed_catalog {
            self.look_again(client, line).await?;
        }
        Ok(())
    }

    /// Such a statement has released its locks and its counters by the time that it returns.
    pub(super) async fn after_statement_without_transaction(
        &mut self,
        client: &Client,
        line: usize,
        way: Way,
    ) -> Result<(), Error> {
        let before = self.activity.take().expect("read before the statement");
        let after = Activity::read(client, &self.deployed).await?;
        for remark in Blocks::judge_by_traces(&self.deployed, &before, &after, way) {
            self.remark(line, remark);
        }
        self.current = read_in_own_transaction(client, &mut self.probes).await?;
        self.update_suspects(line);
        self.after_commit();
        Ok(())
    }

    /// Reads the catalog, inside the file's transaction.
    pub(super) async fn look_again(&mut self, client: &Client, line: usize) -> Result<(), Error> {
        self.current = Catalog::read(client, &mut self.probes).await?;
        self.update_suspects(line);
        Ok(())
    }

    /// What is dropped and made again within one transaction is never missing for anybody else, so
    /// only now is anything broken.
    pub(super) fn after_commit(&mut self) {
        for (subject, Suspect { line, remark }) in mem::take(&mut self.suspects) {
            self.broken.insert(subject);
            self.remark(line, remark);
        }
        self.end_transaction();
    }

    pub(super) async fn after_rollback(&mut self, client: &Client) -> Result<(), Error> {
        self.current = read_in_own_transaction(client, &mut self.probes).await?;
        self.suspects.clear();
        self.end_transaction();
        Ok(())
    }

    fn end_transaction(&mut self) {
        self.activity = None;
        self.blocks = Blocks::default();
    }

    fn update_suspects(&mut self, line: usize) {
        let earlier = mem::take(&mut self.suspects);
        for breakage in breaks::compare(&self.deployed, &self.current) {
            let Breakage { subject, relation, mut remark } = breakage;
            if self.broken.contains(&subject) {
                continue;
            }
            let activity = self.activity.as_ref();
            if let Some(lock) = relation.and_then(|relation| activity?.lock_on(relation)) {
                remark.summary += &format!(" The change takes {lock}.");
            }
            let line = earlier.get(&subject).map_or(line, |suspect| suspect.line);
            self.suspects.insert(subject, Suspect { line, remark });
        }
    }
}

async fn read_in_own_transaction(client: &Client, probes: &mut Probes) -> Result<Catalog, Error> {
    client.batch_execute("BEGIN").await?;
    let catalog = Catalog::read(client, probes).await?;
    client.batch_execute("COMMIT").await?;
    Ok(catalog)
}
