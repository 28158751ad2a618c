-- Deliveries are durable jobs. Orders that are still undelivered get theirs here.
do $$ begin
    if exists (select from orders where delivered_at is null) then
        perform graphile_worker.add_job('deliver', json_build_object('order', to_json(orders)))
        from orders where delivered_at is null;
    end if;
end $$;
