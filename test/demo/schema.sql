-- One run's tables. The psql variable "run" names their schema, and "clients" the client count.
CREATE SCHEMA :run;

CREATE TABLE accounts (id integer PRIMARY KEY, cents bigint NOT NULL DEFAULT 0);
CREATE TABLE counters (page integer PRIMARY KEY, views bigint NOT NULL DEFAULT 0);
INSERT INTO accounts SELECT generate_series(1, 20);
INSERT INTO counters SELECT generate_series(1, 20);

-- What really happened, once each. The seed gives both runs the same events.
SELECT setseed(0.5);
CREATE TABLE events AS
SELECT kind, kind || '-' || n AS key, n, 1 + floor(random() * 20)::integer AS target,
       1 + floor(random() * largest)::integer AS amount
FROM (VALUES ('payment', 10000), ('view', 5)) AS kinds (kind, largest), generate_series(1, 500) AS n;

-- What the clients send: each event two to four times, close together so that the copies race.
CREATE TABLE deliveries AS
SELECT row_number() OVER (ORDER BY n, kind) AS id, kind, key, target, amount,
       floor(random() * :clients)::integer AS client, false AS acknowledged
FROM events, generate_series(1, 2 + n % 3);
ALTER TABLE deliveries ADD PRIMARY KEY (id);

-- A sequence, because the count has to survive the transaction that is killed.
CREATE SEQUENCE kills;
