-- A privilege is part of the schema, unlike a row of _grants.  So a role is still known to be
-- confined after a restore without data, and a new role with a dropped one's OID is not.
CREATE VIEW idempotency._confined AS SELECT WHERE false;
COMMENT ON VIEW idempotency._confined IS
    'private: the privilege REFERENCES on this view marks the roles that grant_scope has confined';

CREATE FUNCTION idempotency._may_see_support(internal) RETURNS internal
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'idempotency_may_see_support';
COMMENT ON FUNCTION idempotency._may_see_support(internal) IS
    'private: tells _may_see whose privileges a view is read with, for the planner';

CREATE FUNCTION idempotency._may_see(scope text, view oid = 0, reader oid = 0) RETURNS boolean
LANGUAGE c STABLE PARALLEL SAFE SUPPORT idempotency._may_see_support
AS 'MODULE_PATHNAME', 'idempotency_may_see';
COMMENT ON FUNCTION idempotency._may_see(text, oid, oid) IS
    'private: whether a view shows its reader the rows of a scope';

-- The views' readers need it, even where default privileges keep new functions from PUBLIC.
GRANT EXECUTE ON FUNCTION idempotency._may_see(text, oid, oid) TO PUBLIC;

