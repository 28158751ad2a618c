//! New jobs of one kind, which one statement stores.

use std::{collections::HashMap, time::SystemTime};

use igo_db::{Executor, Row};
use tokio_postgres::types::ToSql;

use super::Param;
use crate::options::{Due, KeyMode, Options};

pub(super) const ENQUEUE: &str = "graphile_worker.igo_enqueue($1, $2, $3, $4, $5, $6, $7, $8, $9)";

/// A job whose payload and options have been checked.
#[derive(Clone)]
pub(crate) struct NewJob {
    pub(crate) payload: String,
    pub(crate) options: Options,
}

pub(crate) struct Batch {
    name: &'static str,
    columns: Columns,
    /// For each job that was given, the place in `columns` of the job that stands for it.
    places: Vec<usize>,
    place_of_key: HashMap<String, usize>,
}

/// The arrays that `igo_enqueue` takes.
#[derive(Default)]
struct Columns {
    payloads: Vec<String>,
    queues: Vec<Option<String>>,
    times: Vec<Option<SystemTime>>,
    delays: Vec<f64>,
    attempt_limits: Vec<i16>,
    priorities: Vec<i16>,
    keys: Vec<Option<String>>,
    replaces: Vec<bool>,
}

impl Batch {
    /// Jobs that share a key become one, as they would if they were enqueued one after another.
    pub(crate) fn new(name: &'static str, jobs: Vec<NewJob>, default_attempts: i16) -> Self {
        let mut distinct: Vec<NewJob> = Vec::with_capacity(jobs.len());
        let mut places = Vec::with_capacity(jobs.len());
        let mut place_of_key = HashMap::new();
        for job in jobs {
            let place = match &job.options.key {
                Some((key, _)) => *place_of_key.entry(key.clone()).or_insert(distinct.len()),
                None => distinct.len(),
            };
            places.push(place);
            if place == distinct.len() {
                distinct.push(job);
            } else if matches!(job.options.key, Some((_, KeyMode::Replace))) {
                distinct[place] = job;
            }
        }

        let mut columns = Columns::default();
        for job in distinct {
            columns.push(job, default_attempts);
        }
        Self { name, columns, places, place_of_key }
    }

    /// Returns the id of each job that was given.
    pub(crate) async fn store(&self, db: &mut impl Executor) -> Result<Vec<i64>, igo_db::Error> {
        let sql = format!("select job_id, job_key from {ENQUEUE} order by job_id");
        let params = self.params().map(|param| param as &(dyn ToSql + Sync));
        Ok(self.ids_in_order(&db.query(&sql, &params).await?))
    }

    pub(super) fn params(&self) -> [&dyn Param; 9] {
        let Columns { payloads, queues, times, delays, attempt_limits, priorities, keys, replaces } =
            &self.columns;
        [&self.name, payloads, queues, times, delays, attempt_limits, priorities, keys, replaces]
    }

    fn ids_in_order(&self, rows: &[Row]) -> Vec<i64> {
        let keys = &self.columns.keys;
        let mut places_without_key = (0..keys.len()).filter(|place| keys[*place].is_none());
        let mut ids = vec![0; keys.len()];
        for row in rows {
            let place = match row.get::<_, Option<&str>>(1) {
                Some(key) => self.place_of_key[key],
                None => places_without_key.next().expect("there is one row for each job"),
            };
            ids[place] = row.get(0);
        }
        self.places.iter().map(|place| ids[*place]).collect()
    }
}

impl Columns {
    fn push(&mut self, NewJob { payload, options }: NewJob, default_attempts: i16) {
        let (time, delay) = match options.due {
            Some(Due::At(time)) => (Some(time), 0.0),
            Some(Due::After(delay)) => (None, delay.as_secs_f64()),
            None => (None, 0.0),
        };
        let (key, mode) = options.key.unzip();
        self.payloads.push(payload);
        self.queues.push(options.queue);
        self.times.push(time);
        self.delays.push(delay);
        self.attempt_limits.push(options.attempts.map_or(default_attempts, u16::cast_signed));
        self.priorities.push(options.priority.unwrap_or(0));
        self.keys.push(key);
        self.replaces.push(mode == Some(KeyMode::Replace));
    }
}
