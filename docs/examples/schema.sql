-- The tables of all the examples.
CREATE EXTENSION IF NOT EXISTS idempotency;

-- refund_server.py
CREATE TABLE refunds (provider_id bigint PRIMARY KEY, order_id bigint NOT NULL, cents bigint NOT NULL);

-- webhook_consumer.js
CREATE TABLE item_views (item bigint, day date, views bigint NOT NULL, PRIMARY KEY (item, day));
CREATE TABLE customers (id bigint PRIMARY KEY, version bigint NOT NULL, email text, deleted boolean NOT NULL);
CREATE TABLE unreadable_events (digest bytea PRIMARY KEY, event text NOT NULL);

-- publish.py
CREATE TABLE articles (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    slug text NOT NULL UNIQUE,
    title text,
    body text
);
CREATE TABLE article_tags (article_id bigint REFERENCES articles, tag text, PRIMARY KEY (article_id, tag));

-- check_in.sql
CREATE TABLE points (user_id bigint PRIMARY KEY, total bigint NOT NULL);

-- change_feed.py: the source's table, and the two that follow it
CREATE TABLE sales (id bigint PRIMARY KEY, day date NOT NULL, cents bigint NOT NULL, note text);
CREATE TABLE sales_mirror (LIKE sales INCLUDING ALL);
CREATE TABLE daily_sales (day date PRIMARY KEY, sales bigint, cents bigint, smallest bigint, largest bigint);

-- crawl.py
CREATE TABLE crawl_totals (crawl text PRIMARY KEY, pages integer NOT NULL, items integer NOT NULL);

-- stock_watch.py
SELECT idempotency.configure('stock', ttl => '1 hour', notify => true);
