//! A whole request: it reads the cache, runs a transaction and answers JSON.

use std::{fs, process::Command};

use igo_tests::{Postgres, Redis, billing};

use crate::{
    cost::throughput,
    server::{PROGRAM, Server},
    table::{heading, medians, row},
};

pub(crate) fn measure() {
    let postgres = Postgres::start();
    postgres.sql(billing::SCHEMA);
    let redis = Redis::start();
    redis.command(&format!("set {} 999", billing::PRICE_KEY));
    let script = postgres.folder().join("post.lua");
    fs::write(&script, "wrk.method = 'POST'").unwrap();

    let servers = ["igo-shop", "axum-shop"].map(|name| {
        let mut command = Command::new(PROGRAM);
        command.arg(name).env("DATABASE_URL", postgres.url()).env("REDIS_URL", redis.url());
        Server::start_as(&mut command)
    });
    let options = ["-d1s", "--script", script.to_str().unwrap()];
    let [rate, p99] = medians(21, &servers, |server| throughput(server, "/charges", &options));
    heading(&["igo", "axum, deadpool and redis"]);
    row("Requests per second", 0, &rate);
    row("99th percentile of latency, ms", 2, &p99);
}
