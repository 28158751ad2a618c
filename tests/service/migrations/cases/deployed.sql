create type genre as enum ('verse', 'prose');
create type isbn as (prefix int, code text);
create domain short_text as text;
create table authors (id bigint primary key, name varchar(40), bio short_text, genre genre, tags varchar[]);
create table books (
    id bigint primary key,
    author bigint,
    pages int,
    price numeric(8, 2),
    title text constraint has_title check (title is not null),
    summary text,
    printed timestamp,
    meta json,
    format text not null default 'paper',
    position serial
);
create index books_by_summary on books (summary);
create index books_by_author on books (author);
create table imports (id bigint, line text);
create table loans (id bigint, year int) partition by list (year);
create table loans_2030 partition of loans for values in (2030);
create table visits (id bigint, year int) partition by list (year);
create table other_visits partition of visits default;
create table old_loans (id bigint, year int);
create table older_loans (id bigint, year int not null check (year = 2028));
create view thick_books as select id, title from books where id > 0;
create materialized view shelf as select author, count(*) from books group by author;
create unique index on shelf (author);
create schema archive;
create table archive.letters (id int);
create sequence tickets;
create function triple(n int) returns int language sql as 'select 3 * n';
create function facts() returns table (a int, b text) language sql as $$ select 1, 'b' $$;
create procedure tidy() language sql as 'select 1';
create function touch() returns trigger language plpgsql as 'begin return new; end';
