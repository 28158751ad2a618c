//! Databases that igo creates for a short time: for one test, or for one check of the migrations.
//!
//! All of this is done from the database that the URL names, in which nothing is created or changed.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use igo_core::{__private::PoolInternals, Result, anyhow::Context};
use tokio::time::sleep;

use crate::{Connection, Db, error::explained};

/// The advisory lock under which databases are created: "igo_make" in ASCII.
const CREATING: i64 = 0x6967_6f5f_6d61_6b65;
/// The first key of the advisory lock that a scratch database's owner holds: "igot" in ASCII.
const IN_USE: i32 = 0x6967_6f74;

/// A session from which databases are created and dropped.
pub(crate) struct Server {
    connection: Connection,
}

/// A database that is in use for as long as this lives. If its owner dies before it has
/// [removed](Self::remove) it, the next owner of one does that.
pub(crate) struct Scratch {
    server: Server,
    pub(crate) name: String,
}

impl Server {
    /// Connects, and waits until nobody else is creating a database. The session comes from a pool
    /// that is no plugin of the app, and so outlives its shutdown.
    pub(crate) async fn take_turn(db: &Db) -> Result<Self> {
        let own = db.on_same_database();
        // A borrower would wait for its whole time-out before it heard why the server cannot be
        // reached.
        let trial = own.pool.manager().open(None).await;
        trial.with_context(|| format!("{} cannot connect", own.label()))?;

        let server = Self { connection: own.connection().await? };
        // A statement that waited for the lock could run into the server's `statement_timeout`.
        while !server.ask(&format!("select pg_try_advisory_lock({CREATING})")).await? {
            sleep(Duration::from_millis(5)).await;
        }
        Ok(server)
    }

    pub(crate) async fn end_turn(&self) -> Result {
        self.run(&format!("select pg_advisory_unlock({CREATING})")).await
    }

    /// Returns the start of a database's name, which is the same for the same `purpose` and `key`.
    pub(crate) async fn prefix(&self, purpose: &str, key: impl Hash) -> Result<String> {
        // Advisory locks count only within one database, so a name says from which one it was made.
        let origin = self.connection.query_typed_one("select current_database()::text", &[]).await;
        let origin: String = origin.map_err(explained)?.get(0);
        Ok(format!("igo_{purpose}_{:08x}_", hash(&(origin, key)) as u32))
    }

    /// Creates a copy of `template`, and ends the turn.
    pub(crate) async fn create_scratch(self, purpose: &str, template: &str) -> Result<Scratch> {
        let prefix = self.prefix(purpose, ()).await?;
        self.drop_abandoned(&prefix).await?;
        let number = fastrand::i32(1..);
        let name = format!("{prefix}{number}");
        self.run(&format!("select pg_advisory_lock({IN_USE}, {number})")).await?;
        self.run(&format!("create database {name} template {template}")).await?;
        self.end_turn().await?;
        Ok(Scratch { server: self, name })
    }

    pub(crate) async fn databases_named(&self, prefix: &str) -> Result<Vec<String>> {
        let rows = self.connection.query_typed("select datname::text from pg_database", &[]).await;
        let rows = rows.map_err(explained)?;
        let names = rows.iter().map(|row| row.get::<_, String>(0));
        Ok(names.filter(|name| name.starts_with(prefix)).collect())
    }

    pub(crate) async fn drop_database(&self, name: &str) -> Result {
        self.run(&format!("drop database if exists {name} with (force)")).await
    }

    pub(crate) async fn run(&self, sql: &str) -> Result {
        self.connection.batch_execute(sql).await.map_err(explained)
    }

    /// Drops the databases whose owners were killed, and so hold their locks no more.
    async fn drop_abandoned(&self, prefix: &str) -> Result {
        for name in self.databases_named(prefix).await? {
            let Ok(number) = name[prefix.len()..].parse::<i32>() else { continue };
            if self.ask(&format!("select pg_try_advisory_xact_lock({IN_USE}, {number})")).await? {
                self.drop_database(&name).await?;
            }
        }
        Ok(())
    }

    async fn ask(&self, question: &str) -> Result<bool> {
        Ok(self.connection.query_typed_one(question, &[]).await.map_err(explained)?.get(0))
    }
}

impl Scratch {
    /// Drops the database, and ends the sessions that still use it.
    pub(crate) async fn remove(self) -> Result {
        self.server.drop_database(&self.name).await
    }

    /// Drops the database once its sessions have closed, for which the server waits up to 5 s.
    pub(crate) async fn remove_when_unused(self) -> Result {
        match self.server.run(&format!("drop database {}", self.name)).await {
            Ok(()) => Ok(()),
            Err(_) => self.remove().await,
        }
    }
}

pub(crate) fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
