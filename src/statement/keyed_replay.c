/*
 * keyed_replay.c
 *	  Reading a keyed statement's stored rows as the columns that it returns now.
 *
 * keyed_rows.h has the format.  Anyone with access can edit a stored result, so its
 * shape is checked, and its values go through their types' input functions.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "common/errors.h"
#include "common/transaction.h"
#include "compat.h"
#include "statement/keyed_rows.h"
#include "statement/text_form.h"

#define DAMAGED "Its stored result does not have the form that idempotency.keyed gives it."

typedef struct ReplayedColumn
{
	int stored_at;
	FmgrInfo input;
	Oid input_param;
} ReplayedColumn;

struct Replay
{
	const RowShape *shape;
	int64 row_count;
	JsonbContainer *rows; /* NULL if the statement needs no stored column */
	TextNeeds needs;
	ReplayedColumn *columns;
	int reading; /* the column whose input function is running, or -1 */
};

compat_noreturn static void
raise_gone(const Replay *replay, const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_OUTCOME_GONE),
			errmsg("the outcome of %s can no longer be replayed", key_id_name(replay->shape->id)),
			errdetail_internal("%s", reason),
			errhint("The statement ran when the key was first used, and has not run again. "
					"idempotency.lookup shows what it returned."));
}

static JsonbValue *
member(Jsonb *object, const char *name)
{
	return getKeyJsonValueFromContainer(&object->root, name, (int) strlen(name), NULL);
}

static JsonbContainer *
as_array(const Replay *replay, const JsonbValue *value)
{
	if (value == NULL || value->type != jbvBinary || !JsonContainerIsArray(value->val.binary.data))
		raise_gone(replay, DAMAGED);
	return value->val.binary.data;
}

static bool
is_named(const JsonbValue *stored, const char *name)
{
	return stored != NULL && stored->type == jbvString &&
		   (size_t) stored->val.string.len == strlen(name) &&
		   memcmp(stored->val.string.val, name, stored->val.string.len) == 0;
}

/* Takes a name out of "names", so that columns that share one are matched in order. */
static int
take_column(const Replay *replay, JsonbValue **names, int count, const char *name)
{
	for (int i = 0; i < count; i++)
		if (is_named(names[i], name))
		{
			names[i] = NULL;
			return i;
		}
	raise_gone(replay, psprintf("Column \"%s\" was not stored.", name));
}

static void
match_columns(Replay *replay, Jsonb *result)
{
	TupleDesc wanted = replay->shape->columns;
	const JsonbValue *listed = member(result, "columns");
	JsonbContainer *stored = listed != NULL ? as_array(replay, listed) : NULL;
	int count = stored != NULL ? (int) JsonContainerSize(stored) : 0;
	JsonbValue **names = palloc(count * sizeof(JsonbValue *));

	for (int i = 0; i < count; i++)
		names[i] = getIthJsonbValueFromContainer(stored, i);
	replay->columns = palloc(wanted->natts * sizeof(ReplayedColumn));
	for (int i = 0; i < wanted->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(wanted, i);
		ReplayedColumn *column = &replay->columns[i];
		TextNeeds needs = text_form_needs(attribute->atttypid);
		Oid input;

		if (i + 1 == replay->shape->own_column)
			continue;
		column->stored_at = take_column(replay, names, count, NameStr(attribute->attname));
		getTypeInputInfo(attribute->atttypid, &input, &column->input_param);
		fmgr_info(input, &column->input);
		replay->needs = Max(replay->needs, needs);
	}

	replay->rows = as_array(replay, member(result, "rows"));
	if (JsonContainerSize(replay->rows) != replay->row_count)
		raise_gone(replay, DAMAGED);
}

Replay *
replay_begin(const RowShape *shape, Jsonb *result)
{
	Replay *replay = palloc0(sizeof(Replay));
	const JsonbValue *count =
		result != NULL && JB_ROOT_IS_OBJECT(result) ? member(result, "row_count") : NULL;

	replay->shape = shape;
	if (count == NULL || count->type != jbvNumeric)
		raise_gone(replay, DAMAGED);
	replay->row_count =
		DatumGetInt64(DirectFunctionCall1(numeric_int8, NumericGetDatum(count->val.numeric)));
	if (replay->row_count < 0)
		raise_gone(replay, DAMAGED);
	if (shape->columns->natts > (shape->own_column > 0 ? 1 : 0))
		match_columns(replay, result);
	return replay;
}

int64
replay_row_count(const Replay *replay)
{
	return replay->row_count;
}

/* The types that drop what they cannot hold of their input, and raise no error. */
static bool
reads_loosely(Oid type)
{
	return type == FLOAT4OID || type == FLOAT8OID || type == MONEYOID || type == DATEOID ||
		   type == TIMEOID || type == NAMEOID || type == CHAROID;
}

/* The length of a text without a fraction or a time of day that is all zeros. */
static size_t
length_without_zeros(const char *text)
{
	size_t length = strlen(text);

	while (length > 0 && strchr("0.: ", text[length - 1]) != NULL)
		length--;
	return length;
}

static bool
prints_as(Oid type, Datum value, const char *text)
{
	const char *printed = text_form_write(type, value);
	size_t length = length_without_zeros(text);

	return length_without_zeros(printed) == length && strncmp(printed, text, length) == 0;
}

/* Those types and a type modifier round, if the column has been changed to hold less. */
static void
check_not_rounded(Form_pg_attribute column, char *text, Datum value)
{
	int32 typmod = column->atttypmod;
	Oid type = getBaseTypeAndTypmod(column->atttypid, &typmod);
	Oid equals = typmod >= 0 ? lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr : InvalidOid;
	Oid input;
	Oid input_param;
	bool exact = !reads_loosely(type) || prints_as(type, value, text);

	if (exact && OidIsValid(equals))
	{
		getTypeInputInfo(type, &input, &input_param);
		exact =
			DatumGetBool(OidFunctionCall2Coll(get_opcode(equals), C_COLLATION_OID, value,
											  OidInputFunctionCall(input, text, input_param, -1)));
	}
	if (!exact)
		ereport(ERROR, errcode(ERRCODE_OUTCOME_GONE), errmsg("its value would be rounded"));
}

static void
read_values(Replay *replay, JsonbContainer *row, TupleTableSlot *slot)
{
	for (int i = 0; i < replay->shape->columns->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(replay->shape->columns, i);
		ReplayedColumn *column = &replay->columns[i];
		const JsonbValue *value;
		char *text;

		if (i + 1 == replay->shape->own_column)
			continue;
		value = getIthJsonbValueFromContainer(row, column->stored_at);
		if (value == NULL || (value->type != jbvString && value->type != jbvNull))
			raise_gone(replay, DAMAGED);
		slot->tts_isnull[i] = value->type == jbvNull;
		if (slot->tts_isnull[i])
			continue;
		text = pnstrdup(value->val.string.val, value->val.string.len);
		replay->reading = i;
		slot->tts_values[i] =
			InputFunctionCall(&column->input, text, column->input_param, attribute->atttypmod);
		check_not_rounded(attribute, text, slot->tts_values[i]);
		replay->reading = -1;
	}
}

/* A type's own error would tell the client that its statement had failed, though it has run. */
static void
read_row(Replay *replay, JsonbContainer *row, TupleTableSlot *slot)
{
	MemoryContext caller = CurrentMemoryContext;

	replay->reading = -1;
	PG_TRY();
	{
		read_values(replay, row, slot);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		if (replay->reading < 0 || subtransaction_was_disturbed(error))
			PG_RE_THROW();
		FlushErrorState();
		raise_gone(replay,
				   psprintf("Column \"%s\" cannot be read as its present type: %s.",
							NameStr(
								TupleDescAttr(replay->shape->columns, replay->reading)->attname),
							error->message));
	}
	PG_END_TRY();
}

void
replay_row(Replay *replay, int64 n, TupleTableSlot *slot)
{
	int own = replay->shape->own_column;

	ExecClearTuple(slot);
	if (replay->rows != NULL)
	{
		int settings = text_form_begin_reading(replay->needs);

		read_row(replay, as_array(replay, getIthJsonbValueFromContainer(replay->rows, n)), slot);
		text_form_end(settings);
	}
	if (own > 0)
	{
		slot->tts_values[own - 1] = BoolGetDatum(false);
		slot->tts_isnull[own - 1] = false;
	}
	ExecStoreVirtualTuple(slot);
}
