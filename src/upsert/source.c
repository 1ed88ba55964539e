/*
 * source.c
 *	  Reading the rows of a caller's query as rows of a target.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "upsert/upsert.h"

/* How one column of the query becomes a column of the target: by a cast, by reading, or both. */
typedef struct Conversion
{
	const Column *column;
	int from;
	bool is_varlena;
	Expression cast;
	JsonConverter *reader;
} Conversion;

typedef struct SourceReceiver
{
	DestReceiver receiver;
	const Upsert *upsert;
	MemoryContext call;
	MemoryContext scratch[2]; /* for a row, and for the one before it */
	Bitmapset *columns;
	List *identifying; /* of Conversion */
	List *others;
	Spool *rows;
	bool needs_sort; /* not while each row comes after the last, as many sources give them */
	const Row *last;
} SourceReceiver;

static bool
is_string(Oid type)
{
	return TypeCategory(type) == TYPCATEGORY_STRING;
}

/* The cast takes its input from the column's own place in the row. */
static void
plan_cast(Conversion *conversion, Form_pg_attribute from, Oid type, int32 typmod)
{
	const Column *column = conversion->column;
	Var *value = makeVar(1, 1, from->atttypid, from->atttypmod, from->attcollation, 0);
	Node *cast = coerce_to_target_type(NULL, (Node *) value, from->atttypid, type, typmod,
									   COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);

	if (cast == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" is of type %s, but of type %s in source", column->name,
					   format_type_be(column->type), format_type_be(from->atttypid)),
				errhint("Cast it in the query."));
	if (cast == (Node *) value)
		return;
	assign_expr_collations(NULL, cast);
	(void) expression_make(&conversion->cast, cast, (int[]){0, column->number});
}

static Conversion *
plan_conversion(const Target *target, Form_pg_attribute from)
{
	const char *name = NameStr(from->attname);
	Conversion *conversion = palloc0(sizeof(Conversion));
	const Column *column = target_require_column(target, name, (int) strlen(name), "source");

	conversion->column = column;
	conversion->from = from->attnum - 1;
	conversion->is_varlena = from->attlen == -1;
	if (is_string(from->atttypid) && !is_string(column->type))
	{
		plan_cast(conversion, from, TEXTOID, -1);
		conversion->reader = target_converter(target, column);
	}
	else
		plan_cast(conversion, from, column->type, column->typmod);
	return conversion;
}

static void
require_columns(const SourceReceiver *source, const Comparer *comparer)
{
	Row *model = row_make((Place){"source", 0}, source->columns);

	foreach_column (number, comparer->columns)
		row_require_column(model, target_column(source->upsert->target, number), true);
}

static void
begin_source(DestReceiver *receiver, int operation, TupleDesc shape)
{
	SourceReceiver *source = (SourceReceiver *) receiver;
	const Upsert *upsert = source->upsert;
	MemoryContext executor = MemoryContextSwitchTo(source->call);

	for (int i = 0; i < shape->natts; i++)
	{
		Conversion *conversion = plan_conversion(upsert->target, TupleDescAttr(shape, i));
		const Column *column = conversion->column;

		if (bms_is_member(column->number, source->columns))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("column \"%s\" is in source more than once", column->name),
					errhint("Select each column once."));
		source->columns = bms_add_member(source->columns, column->number);
		if (bms_is_member(column->number, upsert->identifier->columns))
			source->identifying = lappend(source->identifying, conversion);
		else
			source->others = lappend(source->others, conversion);
	}
	require_columns(source, upsert->identifier);
	if (upsert->version != NULL)
		require_columns(source, upsert->version);

	source->rows =
		spool_for_copies(upsert->target, upsert->identifier, source->columns, "source row", NULL);
	MemoryContextSwitchTo(executor);
}

static void
convert(const SourceReceiver *source, Conversion *conversion, const TupleTableSlot *slot, Row *row)
{
	NullableDatum *value = row_value(row, conversion->column->number);

	*value = column_unless(slot->tts_isnull[conversion->from], slot->tts_values[conversion->from]);

	/* A pointer into the source's table would not count toward the size of a chunk. */
	if (conversion->is_varlena && !value->isnull &&
		VARATT_IS_EXTERNAL(DatumGetPointer(value->value)))
		value->value = PointerGetDatum(PG_DETOAST_DATUM(value->value));
	if (conversion->cast.tree != NULL)
		*value = expression_evaluate(&conversion->cast, source->call, row);
	if (conversion->reader != NULL)
		value->value =
			text_to_datum(conversion->reader, value->isnull ? NULL : DatumGetTextPP(value->value));
}

static void
convert_all(const SourceReceiver *source, const List *conversions, const TupleTableSlot *slot,
			Row *row)
{
	volatile int i = 0;

	PG_TRY();
	{
		for (; i < list_length(conversions); i++)
			convert(source, list_nth(conversions, i), slot, row);
	}
	PG_CATCH();
	{
		row_rethrow_naming(source->upsert->target, row,
						   ((Conversion *) list_nth(conversions, i))->column, source->call);
	}
	PG_END_TRY();
}

static void
begin_sorting(SourceReceiver *source)
{
	MemoryContext caller = MemoryContextSwitchTo(source->call);
	Spool *sorted = spool_like(source->rows, NULL, source->upsert->identifier);
	ListCell *cell;

	foreach_chunk (rows, source->rows)
		foreach (cell, rows)
			spool_add(sorted, lfirst(cell), ((Row *) lfirst(cell))->id_values);
	spool_end(source->rows);
	source->rows = sorted;
	source->needs_sort = true;
	MemoryContextSwitchTo(caller);
}

/* The identifier is converted first, so that an error in another column can name the row by it. */
static bool
receive_source_row(TupleTableSlot *slot, DestReceiver *receiver)
{
	SourceReceiver *source = (SourceReceiver *) receiver;
	int64 position = spool_count(source->rows) + 1;
	MemoryContext executor = MemoryContextSwitchTo(source->scratch[position % 2]);
	Row *row;

	MemoryContextReset(CurrentMemoryContext);
	row = row_make((Place){"source row", position}, source->columns);
	slot_getallattrs(slot);
	convert_all(source, source->identifying, slot, row);
	row_identify(row, source->upsert->identifier);
	convert_all(source, source->others, slot, row);
	if (source->upsert->version != NULL)
		(void) row_require_values(row, source->upsert->version);

	if (!source->needs_sort && source->last != NULL && row_compare(source->last, row) >= 0)
		begin_sorting(source);
	spool_add(source->rows, row, row->id_values);

	/* The row's values may be in the slot, which the next row overwrites. */
	if (!source->needs_sort)
		source->last = row_copy(source->upsert->target, row, source->upsert->identifier->columns);
	MemoryContextSwitchTo(executor);
	return true;
}

Spool *
source_read(Upsert *upsert, const char *sql, ParamListInfo params)
{
	SourceReceiver source = {.receiver = {receive_source_row, begin_source,
										  None_Receiver->rShutdown, None_Receiver->rDestroy,
										  DestTuplestore},
							 .upsert = upsert,
							 .call = CurrentMemoryContext};

	for (size_t i = 0; i < lengthof(source.scratch); i++)
		source.scratch[i] =
			AllocSetContextCreate(source.call, "idempotency row", ALLOCSET_DEFAULT_SIZES);
	exec_select(sql, params, &source.receiver);
	return source.needs_sort ? source_merge(upsert, source.rows) : source.rows;
}
