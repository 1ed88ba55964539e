# converge and get_or_create, where no row lock or unique index keeps callers apart.

setup
{
	CREATE TABLE tags (article numeric, tag text, PRIMARY KEY (article, tag));
	CREATE TABLE drafts (title text, author text, slug text UNIQUE);
	CREATE FUNCTION tag(article numeric, VARIADIC tags text[]) RETURNS text LANGUAGE sql AS $$
		SELECT idempotency.converge('tags', jsonb_build_object('article', article), jsonb_agg(jsonb_build_object('tag', tag)))::text
		FROM unnest(tags) tag
	$$;
	CREATE FUNCTION draft(col text, value text, author text) RETURNS text LANGUAGE sql AS $$
		SELECT created || ' ' || (state->>'author')
		FROM idempotency.get_or_create('drafts', jsonb_build_object(col, value), jsonb_build_object('author', author))
	$$;
}

teardown
{
	DROP FUNCTION tag, draft;
	DROP TABLE tags, drafts;
}

session a
setup			{ BEGIN; }
step a_tags		{ SELECT tag(1, 'p', 'q'); }
step a_title	{ SELECT draft('title', 'x', 'a'); }
step a_slug		{ SELECT draft('slug', 'x', 'a'); }
step a_bulk		{ SELECT count(draft('title', 'a' || i, 'a')) FROM generate_series(1, 100) i; }
step a_edit		{ UPDATE drafts SET author = 'a'; }
step a_commit	{ COMMIT; }
step a_rollback	{ ROLLBACK; }

session b
step b_begin	{ BEGIN; }
step b_repeatable	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM tags; }
step b_tags		{ SELECT tag(1.0, 'r', 's'); }
step b_tags_fails	{ DO $$ BEGIN PERFORM tag(1.0, 'r', 's'); EXCEPTION WHEN OTHERS THEN RAISE '% %', SQLSTATE, SQLERRM; END $$; }
step b_other_tags	{ SELECT tag(2, 'r', 's'); }
step b_title	{ SELECT draft('title', 'x', 'b'); }
step b_title_fails	{ DO $$ BEGIN PERFORM draft('title', 'x', 'b'); EXCEPTION WHEN OTHERS THEN RAISE '% %', SQLSTATE, SQLERRM; END $$; }
step b_other	{ SELECT draft('title', 'y', 'b'); }
step b_slug		{ SELECT draft('slug', 'x', 'b'); }
step b_bulk		{ SELECT count(draft('title', 'b' || i, 'b')) FROM generate_series(1, 100) i; }
step b_commit	{ COMMIT; }
step b_show		{ SELECT string_agg(tag, ' ' ORDER BY tag) FROM tags; }

# One set or the other, and one row.
permutation a_tags b_tags a_commit b_show
permutation a_title b_title a_commit
permutation a_title b_title a_rollback
permutation a_slug b_slug a_commit

# Other values do not wait.
permutation a_tags a_title b_other_tags b_other a_commit

# Rows that appeared or changed after the snapshot.
permutation b_repeatable a_tags b_tags_fails a_commit b_commit b_show
permutation b_repeatable a_title b_title_fails a_commit b_commit
permutation b_title b_repeatable a_edit a_commit b_title_fails b_commit
permutation b_repeatable a_tags a_title a_commit b_other_tags b_other b_commit

# Past the locks that a transaction keeps, whichever of the two comes first.
permutation a_bulk a_title b_title a_commit
permutation b_begin b_title a_bulk a_title b_commit a_commit

# Two bulk loads take turns.
permutation b_begin b_other a_bulk b_bulk a_commit b_commit
