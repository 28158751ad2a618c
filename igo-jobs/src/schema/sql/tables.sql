-- The kinds of job that an operator has paused. The empty name stands for the whole queue.
create table graphile_worker.igo_pauses (
    name text primary key
);

-- The cron lines, under the names that the engine's table has for them. Every time of a line up to
-- `checked_at` has been enqueued. Only the database's clock is stored here.
create table graphile_worker.igo_cron_lines (
    identifier text primary key,
    job text not null,
    schedule text not null,
    zone text not null,
    checked_at timestamptz not null
);

-- The rows of unused serial queues are deleted, so their ids would run out one day.
alter sequence graphile_worker.job_queues_id_seq cycle;
