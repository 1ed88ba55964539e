/*
 * digest.c
 *	  The digest of a request.
 *
 * It is stored data, so this format never changes.  The digest is the first 16
 * bytes of the SHA-256 of the request's parts, each written as:
 *
 *	 null, false, true	'z', 'f', 't'
 *	 string or text		's', its length, its bytes in UTF-8
 *	 number				'n', then what numeric_send gives, with the scale as zero
 *	 array				'a', its length, its elements
 *	 object				'o', its length, then each name (a string) and its value,
 *						shorter names first, then in byte order, in UTF-8
 *	 another digest		'd', its 16 bytes
 *
 * A length is four bytes, most significant first.  A character that has no UTF-8
 * form is the byte 0xFF, which UTF-8 never uses, and then its own bytes.
 */
#include "postgres.h"

#include "catalog/pg_conversion.h"
#include "common/cryptohash.h"
#include "common/sha2.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "common/json_object.h"
#include "keys/keys.h"

/* Where numeric_send puts the two bytes of the display scale. */
#define NUMERIC_SCALE_OFFSET 6

#define NO_UTF8_FORM '\xFF'

/* Made once, because making one costs more than hashing a small request. */
static pg_cryptohash_ctx *hasher;

static uint8 pending[1024];
static size_t pending_length;

static void add_container(JsonbContainer *json);

static void
check(int status)
{
	if (status < 0)
		elog(ERROR, "could not compute SHA-256");
}

static void
add_bytes(const void *data, size_t length)
{
	if (pending_length + length <= sizeof(pending))
	{
		memcpy(pending + pending_length, data, length);
		pending_length += length;
		return;
	}
	check(pg_cryptohash_update(hasher, pending, pending_length));
	check(pg_cryptohash_update(hasher, data, length));
	pending_length = 0;
}

static void
add_header(char kind, uint32 length)
{
	uint32 ordered = pg_hton32(length);

	add_bytes(&kind, 1);
	add_bytes(&ordered, sizeof(ordered));
}

/* SQL_ASCII says nothing about its bytes, so they are taken as they are. */
static bool
needs_conversion(void)
{
	return GetDatabaseEncoding() != PG_UTF8 && GetDatabaseEncoding() != PG_SQL_ASCII;
}

static bool
is_ascii(const char *next, const char *end)
{
	while (next < end && !IS_HIGHBIT_SET(*next))
		next++;
	return next == end;
}

static void
convert_to_utf8(JsonbValue *string)
{
	int encoding = GetDatabaseEncoding();

	/* Not by search_path, where a schema could have a conversion of its own. */
	Oid conversion = FindDefaultConversion(PG_CATALOG_NAMESPACE, encoding, PG_UTF8);
	char *next = string->val.string.val;
	const char *end = next + string->val.string.len;
	StringInfoData converted;

	if (is_ascii(next, end))
		return;
	initStringInfo(&converted);
	while (next < end)
	{
		char piece[1024];
		int used = 0;

		CHECK_FOR_INTERRUPTS();
		if (OidIsValid(conversion))
			used = pg_do_encoding_conversion_buf(conversion, encoding, PG_UTF8,
												 (unsigned char *) next, (int) (end - next),
												 (unsigned char *) piece, sizeof(piece), true);
		if (used > 0)
			appendStringInfoString(&converted, piece);
		else
		{
			used = Min(pg_encoding_mblen(encoding, next), (int) (end - next));
			if (IS_HIGHBIT_SET(*next))
				appendStringInfoChar(&converted, NO_UTF8_FORM);
			appendBinaryStringInfo(&converted, next, used);
		}
		next += used;
	}

	/* A StringInfo starts at a kilobyte, and a request may have millions of short strings. */
	string->val.string.val = pnstrdup(converted.data, converted.len);
	string->val.string.len = converted.len;
	pfree(converted.data);
}

static void
add_utf8(const JsonbValue *string)
{
	add_header('s', string->val.string.len);
	add_bytes(string->val.string.val, string->val.string.len);
}

static void
add_number(Numeric number)
{
	bytea *sent = DatumGetByteaP(DirectFunctionCall1(numeric_send, NumericGetDatum(number)));

	memset(VARDATA(sent) + NUMERIC_SCALE_OFFSET, 0, sizeof(int16));
	add_bytes("n", 1);
	add_bytes(VARDATA(sent), VARSIZE(sent) - VARHDRSZ);
	pfree(sent);
}

static void
add_value(JsonbValue *value)
{
	switch (value->type)
	{
		case jbvNull:
			digest_add_null();
			break;
		case jbvBool:
			add_bytes(value->val.boolean ? "t" : "f", 1);
			break;
		case jbvNumeric:
			add_number(value->val.numeric);
			break;
		case jbvString:
			if (needs_conversion())
				convert_to_utf8(value);
			add_utf8(value);
			break;
		case jbvBinary:
			add_container(value->val.binary.data);
			break;
		default:
			elog(ERROR, "unexpected jsonb value type %d", (int) value->type);
	}
}

static int
compare_names(const void *a, const void *b)
{
	const JsonbValue *left = &((const JsonbPair *) a)->key;
	const JsonbValue *right = &((const JsonbPair *) b)->key;

	if (left->val.string.len != right->val.string.len)
		return left->val.string.len - right->val.string.len;
	return memcmp(left->val.string.val, right->val.string.val, left->val.string.len);
}

/* jsonb sorts members by their bytes in the database's encoding, and the digest in UTF-8. */
static void
add_members_resorted(JsonbIterator **iterator, uint32 count)
{
	JsonbPair *pairs = palloc_extended(sizeof(JsonbPair) * count, MCXT_ALLOC_HUGE);

	for (uint32 i = 0; i < count; i++)
	{
		(void) JsonbIteratorNext(iterator, &pairs[i].key, true);
		(void) JsonbIteratorNext(iterator, &pairs[i].value, true);
		convert_to_utf8(&pairs[i].key);
	}
	qsort(pairs, count, sizeof(JsonbPair), compare_names);
	for (uint32 i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		add_utf8(&pairs[i].key);
		add_value(&pairs[i].value);
	}
	pfree(pairs);
}

static void
add_container(JsonbContainer *json)
{
	JsonbIterator *iterator = JsonbIteratorInit(json);
	JsonbIteratorToken token;
	JsonbValue value;

	check_stack_depth();
	(void) JsonbIteratorNext(&iterator, &value, true);
	if (!JsonContainerIsScalar(json))
		add_header(JsonContainerIsObject(json) ? 'o' : 'a', JsonContainerSize(json));
	if (JsonContainerIsObject(json) && needs_conversion())
		add_members_resorted(&iterator, JsonContainerSize(json));

	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_END_ARRAY &&
		   token != WJB_END_OBJECT)
	{
		CHECK_FOR_INTERRUPTS();
		add_value(&value);
	}
}

void
digest_begin(void)
{
	if (hasher == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
		ResourceOwner owner = CurrentResourceOwner;

		CurrentResourceOwner = ResourceOwnerCreate(NULL, "idempotency digest");
		hasher = pg_cryptohash_create(PG_SHA256);
		CurrentResourceOwner = owner;
		MemoryContextSwitchTo(caller);
	}
	check(pg_cryptohash_init(hasher));
	pending_length = 0;
}

void
digest_add_text(const char *data, int length)
{
	JsonbValue string = json_string_value(data, length);

	add_value(&string);
}

void
digest_add_null(void)
{
	add_bytes("z", 1);
}

void
digest_add_digest(const pg_uuid_t *digest)
{
	add_bytes("d", 1);
	add_bytes(digest, UUID_LEN);
}

void
digest_add_json(JsonbContainer *json)
{
	add_container(json);
}

pg_uuid_t *
digest_end(void)
{
	uint8 *hash = palloc(PG_SHA256_DIGEST_LENGTH);

	check(pg_cryptohash_update(hasher, pending, pending_length));
	check(pg_cryptohash_final(hasher, hash, PG_SHA256_DIGEST_LENGTH));
	return (pg_uuid_t *) hash;
}

pg_uuid_t *
digest_request(Jsonb *request)
{
	if (request == NULL)
		return NULL;
	digest_begin();
	add_container(&request->root);
	return digest_end();
}
