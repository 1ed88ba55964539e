/*
 * key_id.h
 *	  The name of an idempotency key: its scope and its key.
 */
#ifndef IDEMPOTENCY_KEY_ID_H
#define IDEMPOTENCY_KEY_ID_H

/* Neither part is toasted, but each may have a short header. */
typedef struct KeyId
{
	text *scope;
	text *key;
} KeyId;

/* 'idempotency key "r-81" in scope "refunds"', for messages.  For NULL, "idempotency keys". */
extern char *key_id_name(const KeyId *id);

/* A copy in the current memory context, from two texts that may be toasted. */
extern KeyId *key_id_copy(Datum scope, Datum key);

/* Whether both parts have the same bytes. */
extern bool key_id_equal(const KeyId *a, const KeyId *b);

/* Orders two texts whatever the collation.  Every batch takes its keys in this order. */
extern int compare_as_bytes(const text *a, const text *b);

#endif
