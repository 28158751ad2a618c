-- An outcome is stored only if its attempt still holds the job, so it is safe to store it twice. Neither
-- function waits for a job's row, which an enqueuer may have locked until it commits. Both return the
-- job's fate, whose values are those of `Fate` in `store/outcome.rs`.

-- Deletes jobs that are done, and frees their serial queues. `place` is an index into `ids`, from 1, and
-- there is no row for a job whose fate is `stored`.
--
-- It also deletes a job that was recovered from this attempt, unless it has been claimed or replaced since.
create function graphile_worker.igo_complete(replica text, ids bigint[], claims bigint[])
returns table (place bigint, fate text) language plpgsql as $$
declare
    done tid[];
    queues int[];
    unusual_places bigint[];
    unusual_fates text[];
begin
    with judged as materialized (
        select given.place, job.ctid, job.job_queue_id, case
            when job.ctid is null then
                case when (select id from graphile_worker._private_jobs where id = given.id) is null
                    then 'lost' else 'busy' end
            when job.flags -> 'igo_claim' is distinct from to_jsonb(given.claim) then 'lost'
            when job.locked_by = replica then 'stored'
            when job.locked_by is null then 'late'
            else 'lost'
        end as fate
        from unnest(ids, claims) with ordinality as given (id, claim, place)
        left join lateral (
            select ctid, job_queue_id, locked_by, flags from graphile_worker._private_jobs
            where id = given.id limit 1 for update skip locked
        ) as job on true
    )
    select array_agg(ctid) filter (where judged.fate in ('stored', 'late')),
           array_agg(job_queue_id) filter (where judged.fate = 'stored' and job_queue_id is not null),
           array_agg(judged.place) filter (where judged.fate <> 'stored'),
           array_agg(judged.fate) filter (where judged.fate <> 'stored')
    into done, queues, unusual_places, unusual_fates
    from judged;

    delete from graphile_worker._private_jobs where ctid = any(done);
    if queues is not null then
        update graphile_worker._private_job_queues set locked_by = null, locked_at = null
        where id = any(queues) and locked_by = replica;
    end if;
    return query select * from unnest(unusual_places, unusual_fates);
end $$;

-- Unlocks a job that `holder` has claimed, and frees its serial queue.
--
--   outcome        the attempt                           the job is due
--   returned       is given back                         after `wait` seconds, or as before
--   handed back    is given back, and counted as such    as before, with `new_payload` if there is one
--   failed         is spent                              after `wait` seconds, or never without one
--   set aside      is spent                              never, and the row is kept even if it was replaced
--   abandoned      as `returned` if it has saved new progress, and otherwise as `failed`
--
-- `hand_backs` is how often in a row the job has now been handed back without progress.
create function graphile_worker.igo_release(
    holder text, job_id bigint, claim bigint, outcome text, error text, wait float8, new_payload text,
    out fate text, out hand_backs int
) language plpgsql as $$
declare
    job graphile_worker._private_jobs;
    has_progressed boolean;
begin
    select * into job from graphile_worker._private_jobs where id = job_id for update skip locked;
    if not found then
        perform from graphile_worker._private_jobs where id = job_id;
        fate := case when found then 'busy' else 'lost' end;
        return;
    end if;
    if job.locked_by is distinct from holder or job.flags -> 'igo_claim' is distinct from to_jsonb(claim) then
        fate := 'lost';
        return;
    end if;

    if job.job_queue_id is not null then
        update graphile_worker._private_job_queues set locked_by = null, locked_at = null
        where id = job.job_queue_id and locked_by = holder;
    end if;

    if outcome <> 'set aside'
        and exists (select from graphile_worker._private_job_retirements where id = job_id)
    then
        delete from graphile_worker._private_jobs where id = job_id;
        fate := case when job.flags ? 'igo_cancelled' then 'cancelled' else 'replaced' end;
        return;
    end if;

    fate := 'stored';
    job.flags := coalesce(job.flags, '{}');
    has_progressed := job.flags ? 'igo_progress' or coalesce(new_payload <> job.payload::text, false);
    if outcome = 'abandoned' and has_progressed then
        fate := 'spared';
        outcome := 'returned';
        wait := null;
    end if;

    if outcome in ('returned', 'handed back') then
        job.attempts := greatest(job.attempts - 1, 0);
    elsif wait is null or job.attempts >= job.max_attempts then
        job.flags := job.flags || jsonb_strip_nulls(jsonb_build_object(
            'igo_failure', jsonb_build_object('attempts', job.attempts, 'at', now()),
            'igo_key', job.key
        ));
        job.attempts := job.max_attempts;
        wait := null;
    end if;

    if outcome = 'handed back' and has_progressed then
        job.flags := job.flags - 'igo_hand_backs';
    elsif outcome = 'handed back' then
        hand_backs := coalesce((job.flags ->> 'igo_hand_backs')::int, 0) + 1;
        job.flags := job.flags || jsonb_build_object('igo_hand_backs', hand_backs);
    end if;

    update graphile_worker._private_jobs
    set locked_by = null, locked_at = null, updated_at = now(),
        attempts = job.attempts,
        flags = job.flags - 'igo_progress',
        payload = coalesce(new_payload::json, payload),
        last_error = coalesce(case when fate = 'stored' then error end, last_error),
        run_at = coalesce(now() + make_interval(secs => wait), run_at)
    where id = job_id;
end $$;
