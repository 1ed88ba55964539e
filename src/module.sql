\echo Use "CREATE EXTENSION idempotency" or "ALTER EXTENSION idempotency UPDATE" to load this file. \quit

-- The server puts the schema "idempotency" on the path.  Another role may have created that schema
-- and put functions in it, which must never be chosen in place of the server's own.
SET LOCAL search_path = pg_catalog, pg_temp;

