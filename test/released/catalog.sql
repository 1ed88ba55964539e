-- The tests before this one ran on the released catalog.
SELECT default_version, installed_version FROM pg_available_extensions WHERE name = 'idempotency';
