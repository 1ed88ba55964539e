CREATE EXTENSION idempotency;
CREATE TABLE wallets (id int PRIMARY KEY, cents bigint NOT NULL);
INSERT INTO wallets VALUES (7, 0);
