# The specs before this one ran on the released catalog.
session s
step version { SELECT extversion FROM pg_extension WHERE extname = 'idempotency'; }

permutation version
