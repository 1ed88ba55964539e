-- The update from the previous release.  Changes to tables go here, and must neither rewrite nor
-- scan "keys".  make appends every function and view as CREATE OR REPLACE, so those need no entry.
-- "Versions" in docs/design.md has the rules.

