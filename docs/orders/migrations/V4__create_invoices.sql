create table invoices (
    number bigint generated always as identity primary key,
    order_id bigint not null unique,
    cents bigint not null
);
