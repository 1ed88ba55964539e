/*
 * token.c
 *	  Issuing single-use keys.  claim.c redeems them.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "keys/keys.h"

#define TOKEN_BYTES 20

static text *
random_token(void)
{
	char random[TOKEN_BYTES];
	char hex[2 * TOKEN_BYTES];

	if (!pg_strong_random(random, sizeof(random)))
		elog(ERROR, "could not generate a random token");
	return cstring_to_text_with_len(hex, (int) hex_encode(random, sizeof(random), hex));
}

SQL_ENTRY_POINT(idempotency_issue_token);

Datum
idempotency_issue_token(PG_FUNCTION_ARGS)
{
	static const Interval an_hour = {.time = USECS_PER_HOUR};
	KeyId id = {.scope = key_arg_scope(fcinfo)};
	const Interval *valid_for =
		arg_given(fcinfo, 1) ? arg_duration(fcinfo, 1, "valid_for") : &an_hour;
	Entry entry;

	id.key = random_token();
	if (key_lock(&id, WAIT_FOREVER, 0, &entry) != KEY_MISSING)
		elog(ERROR, "the random number generator repeated a token");
	entry.row = store_new_row(ROW_ISSUED, ORIGIN_TOKEN, entry.now);
	entry.row.expires_at = span_after(entry.now, valid_for);
	store_write_row(&entry);
	store_unlock(&entry);
	PG_RETURN_TEXT_P(id.key);
}
