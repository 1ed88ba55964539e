/*
 * key_id.c
 *	  The name of an idempotency key: its scope and its key.
 */
#include "postgres.h"

#include "fmgr.h"

#include "common/key_id.h"
#include "compat.h"

char *
key_id_name(const KeyId *id)
{
	if (id == NULL)
		return "idempotency keys";
	return psprintf("idempotency key \"%.*s\" in scope \"%.*s\"", (int) VARSIZE_ANY_EXHDR(id->key),
					VARDATA_ANY(id->key), (int) VARSIZE_ANY_EXHDR(id->scope),
					VARDATA_ANY(id->scope));
}

KeyId *
key_id_copy(Datum scope, Datum key)
{
	KeyId *copy = palloc(sizeof(KeyId));

	copy->scope = DatumGetTextPCopy(scope);
	copy->key = DatumGetTextPCopy(key);
	return copy;
}

int
compare_as_bytes(const text *a, const text *b)
{
	int a_length = (int) VARSIZE_ANY_EXHDR(a);
	int b_length = (int) VARSIZE_ANY_EXHDR(b);
	int order = memcmp(VARDATA_ANY(a), VARDATA_ANY(b), Min(a_length, b_length));

	return order != 0 ? order : a_length - b_length;
}

bool
key_id_equal(const KeyId *a, const KeyId *b)
{
	return compare_as_bytes(a->key, b->key) == 0 && compare_as_bytes(a->scope, b->scope) == 0;
}
