-- Returns the serial queues that have no job, and whose rows have not changed since transaction `since`.
create function graphile_worker.igo_unused_queues(since xid) returns int[] language plpgsql as $$
begin
    return array(
        select id from graphile_worker._private_job_queues as queue
        where locked_at is null and age(queue.xmin) > age(since)
        and (select id from graphile_worker._private_jobs where job_queue_id = queue.id limit 1) is null
    );
end $$;

-- Deletes the rows of those of these serial queues that still have no job.
--
-- An enqueuer does not lock the row that it uses, but every enqueuer inserts into this table, if only
-- nothing. So while the table is locked, there is no job for a queue that this function cannot see.
create function graphile_worker.igo_delete_queues(ids int[]) returns void language plpgsql as $$
begin
    -- Enqueuers wait behind this lock, so it gives way soon.
    set local lock_timeout = '50ms';
    lock table graphile_worker._private_job_queues in share row exclusive mode;
    delete from graphile_worker._private_job_queues as queue
    where id = any(ids) and locked_at is null
    and (select id from graphile_worker._private_jobs where job_queue_id = queue.id limit 1) is null;
end $$;
