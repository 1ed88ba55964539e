CREATE EXTENSION idempotency;
CREATE TABLE wallets (id int PRIMARY KEY, cents bigint NOT NULL);
INSERT INTO wallets VALUES (7, 0);
CREATE TABLE entries (
    id bigint GENERATED ALWAYS AS IDENTITY (START 9007199254740993), amount numeric,
    at timestamptz DEFAULT clock_timestamp(), edits int DEFAULT 0);
