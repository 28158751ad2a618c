-- A queue is empty one moment and has a million jobs the next, so its statistics are always wrong. These
-- functions therefore keep one plan for each statement, and that plan may only walk indexes.
do $$
declare
    routine regproc;
begin
    foreach routine in array '{
        graphile_worker.igo_enqueue, graphile_worker.igo_claim,
        graphile_worker.igo_complete, graphile_worker.igo_release,
        graphile_worker.igo_unused_queues, graphile_worker.igo_delete_queues
    }'::regproc[] loop
        execute format(
            'alter function %s set plan_cache_mode = force_generic_plan set jit = off
                 set enable_seqscan = off set enable_bitmapscan = off
                 set enable_sort = off set enable_incremental_sort = off
                 set enable_hashjoin = off set enable_mergejoin = off set enable_material = off',
            routine
        );
    end loop;
end $$;

-- Each key that an enqueuer has stored is looked up in a hash table, which must fit.
alter function graphile_worker.igo_enqueue set work_mem = '64MB';

-- An app's own foreign key or trigger can make an outcome wait for a lock. The other outcomes must not.
alter function graphile_worker.igo_complete set lock_timeout = '500ms';
alter function graphile_worker.igo_release set lock_timeout = '500ms';

-- Whoever may work on the jobs may do the same on igo's tables.
do $$
declare
    right_ record;
begin
    for right_ in
        select privilege_type as privilege,
               case when grantee = 0 then 'public' else grantee::regrole::text end as role
        from pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
        where oid = 'graphile_worker._private_jobs'::regclass
        and privilege_type in ('SELECT', 'INSERT', 'UPDATE', 'DELETE')
    loop
        execute format(
            'grant %s on graphile_worker.igo_pauses, graphile_worker.igo_cron_lines to %s',
            right_.privilege, right_.role
        );
    end loop;
end $$;
