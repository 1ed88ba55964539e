/*
 * spool.c
 *	  Any number of Rows, read back a chunk at a time.
 *
 * A copy is a tuple of the row's position, its values, and then the values to sort by.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"
#include "utils/tuplestore.h"

#include "upsert/spool.h"

/* Enough to spread the cost of a statement.  A chunk also ends at a share of work_mem. */
#define MAX_CHUNK_ROWS 5000
#define CHUNKS_IN_WORK_MEM 4

typedef struct Entry
{
	Row *row;
	const NullableDatum *sort_values;
} Entry;

struct Spool
{
	MemoryContext context;
	Comparer *order;
	int64 count;

	/* Rows that are in memory. */
	List *entries; /* until they are sorted */
	List *rows;
	bool was_read;

	/* Copies. */
	const Target *target;
	Comparer *identifier;
	const Bitmapset *columns;
	const char *noun;
	Tuplesortstate *sort;
	Tuplestorestate *store;
	TupleTableSlot *in;
	TupleTableSlot *out;
	MemoryContext chunk;
	MemoryContext reader; /* where foreach_chunk began */
};

static Spool *
make_spool(Comparer *order)
{
	Spool *spool = palloc0(sizeof(Spool));

	spool->context = CurrentMemoryContext;
	spool->order = order;
	return spool;
}

Spool *
spool_of_list(List *rows)
{
	Spool *spool = make_spool(NULL);

	spool->rows = rows;
	spool->count = list_length(rows);
	return spool;
}

static TupleDesc
shape_of_copies(const Spool *spool)
{
	int parts = spool->order != NULL ? spool->order->count : 0;
	TupleDesc shape = CreateTemplateTupleDesc(1 + bms_num_members(spool->columns) + parts);
	AttrNumber count = 0;

	TupleDescInitEntry(shape, ++count, NULL, INT8OID, -1, 0);
	foreach_column (number, spool->columns)
		TupleDescInitEntry(shape, ++count, NULL, target_column(spool->target, number)->type, -1, 0);
	for (int i = 0; i < parts; i++)
		TupleDescInitEntry(shape, ++count, NULL, spool->order->parts[i].type, -1, 0);
	return shape;
}

/* In the order of comparer_compare, and then by position. */
static Tuplesortstate *
begin_sort(const Comparer *order, TupleDesc shape)
{
	int count = order->count + 1;
	AttrNumber *numbers = palloc(count * sizeof(AttrNumber));
	Oid *operators = palloc(count * sizeof(Oid));
	Oid *collations = palloc0(count * sizeof(Oid));
	bool *nulls_first = memset(palloc(count * sizeof(bool)), true, count * sizeof(bool));

	for (int i = 0; i < order->count; i++)
	{
		numbers[i] = (AttrNumber) (shape->natts - order->count + i + 1);
		operators[i] = order->parts[i].less;
		collations[i] = order->parts[i].collation;
	}
	numbers[order->count] = 1;
	operators[order->count] = Int8LessOperator;
	return tuplesort_begin_heap(shape, count, numbers, operators, collations, nulls_first, work_mem,
								NULL, 0);
}

Spool *
spool_for_copies(const Target *target, Comparer *identifier, const Bitmapset *columns,
				 const char *noun, Comparer *order)
{
	Spool *spool = make_spool(order);
	TupleDesc shape;

	spool->target = target;
	spool->identifier = identifier;
	spool->columns = bms_copy(columns);
	spool->noun = noun;
	shape = shape_of_copies(spool);
	spool->in = MakeSingleTupleTableSlot(shape, &TTSOpsVirtual);
	spool->out = MakeSingleTupleTableSlot(shape, &TTSOpsMinimalTuple);
	spool->chunk =
		AllocSetContextCreate(spool->context, "idempotency chunk", ALLOCSET_DEFAULT_SIZES);
	if (order != NULL)
		spool->sort = begin_sort(order, shape);
	else
		spool->store = tuplestore_begin_heap(false, false, work_mem);
	return spool;
}

bool
spool_keeps_copies(const Spool *spool)
{
	return spool->target != NULL;
}

Spool *
spool_like(const Spool *other, const Bitmapset *columns, Comparer *order)
{
	if (!spool_keeps_copies(other))
		return make_spool(order);
	return spool_for_copies(other->target, other->identifier,
							columns != NULL ? columns : other->columns, other->noun, order);
}

static void
add_copy(Spool *spool, const Row *row, const NullableDatum *sort_values)
{
	TupleTableSlot *slot = ExecClearTuple(spool->in);
	int values =
		slot->tts_tupleDescriptor->natts - 1 - (spool->sort != NULL ? spool->order->count : 0);

	slot->tts_values[0] = Int64GetDatum(row->place.ordinal);
	slot->tts_isnull[0] = false;
	for (int i = 0; i < slot->tts_tupleDescriptor->natts - 1; i++)
	{
		const NullableDatum *value = i < values ? &row->values[i] : &sort_values[i - values];

		slot->tts_values[i + 1] = value->value;
		slot->tts_isnull[i + 1] = value->isnull;
	}
	ExecStoreVirtualTuple(slot);
	if (spool->sort != NULL)
		tuplesort_puttupleslot(spool->sort, slot);
	else
		tuplestore_puttupleslot(spool->store, slot);
}

void
spool_add(Spool *spool, Row *row, const NullableDatum *sort_values)
{
	spool->count++;
	if (spool_keeps_copies(spool))
		add_copy(spool, row, sort_values);
	else if (spool->order == NULL)
		spool->rows = lappend(spool->rows, row);
	else
		spool->entries = lappend(spool->entries, memcpy(palloc(sizeof(Entry)),
														&(Entry){row, sort_values}, sizeof(Entry)));
}

int64
spool_count(const Spool *spool)
{
	return spool->count;
}

static int
compare_entries(const void *first, const void *second, void *order)
{
	const Entry *a = lfirst((const ListCell *) first);
	const Entry *b = lfirst((const ListCell *) second);
	int result = comparer_compare(order, a->sort_values, b->sort_values);

	CHECK_FOR_INTERRUPTS();
	return result != 0 ? result : places_compare(a->row->place, b->row->place);
}

static void
sort_entries(Spool *spool)
{
	ListCell *cell;

	qsort_arg(spool->entries->elements, list_length(spool->entries), sizeof(ListCell),
			  compare_entries, spool->order);
	foreach (cell, spool->entries)
		lfirst(cell) = ((Entry *) lfirst(cell))->row;
	spool->rows = spool->entries;
	spool->entries = NIL;
}

void
spool_rewind(Spool *spool)
{
	spool->was_read = false;
	if (spool->entries != NIL)
		sort_entries(spool);
	if (spool->store != NULL)
		tuplestore_rescan(spool->store);
	if (spool->sort != NULL)
		tuplesort_performsort(spool->sort);
}

/* NULL at the end.  Adds the row's size to "bytes". */
static Row *
read_copy(Spool *spool, Size *bytes)
{
	TupleTableSlot *slot = spool->out;
	int values = bms_num_members(spool->columns);
	MinimalTuple copy;
	Row *row;

	if (spool->sort != NULL ? !tuplesort_gettupleslot(spool->sort, true, false, slot, NULL)
							: !tuplestore_gettupleslot(spool->store, true, false, slot))
		return NULL;
	copy = ExecCopySlotMinimalTuple(slot);
	ExecStoreMinimalTuple(copy, slot, false);
	slot_getsomeattrs(slot, 1 + values);

	row = row_make((Place){spool->noun, DatumGetInt64(slot->tts_values[0])}, spool->columns);
	for (int i = 0; i < values; i++)
		row->values[i] = column_unless(slot->tts_isnull[i + 1], slot->tts_values[i + 1]);
	row_identify_stored(row, spool->identifier);
	*bytes += copy->t_len + values * sizeof(NullableDatum);
	return row;
}

List *
spool_read(Spool *spool)
{
	Size limit = (Size) work_mem * 1024 / CHUNKS_IN_WORK_MEM;
	Size bytes = 0;
	List *rows = NIL;
	MemoryContext caller;
	Row *row;

	if (!spool_keeps_copies(spool))
	{
		rows = spool->was_read ? NIL : spool->rows;
		spool->was_read = true;
		return rows;
	}

	MemoryContextReset(spool->chunk);
	caller = MemoryContextSwitchTo(spool->chunk);
	while (list_length(rows) < MAX_CHUNK_ROWS && bytes < limit &&
		   (row = read_copy(spool, &bytes)) != NULL)
		rows = lappend(rows, row);
	MemoryContextSwitchTo(caller);
	CHECK_FOR_INTERRUPTS();
	return rows;
}

Row *
spool_first(Spool *spool)
{
	List *rows;

	spool_rewind(spool);
	rows = spool_read(spool);
	return rows != NIL ? linitial(rows) : NULL;
}

List *
spool_begin(Spool *spool)
{
	spool->reader = CurrentMemoryContext;
	spool_rewind(spool);
	return spool_continue(spool);
}

List *
spool_continue(Spool *spool)
{
	List *rows;

	MemoryContextSwitchTo(spool->reader);
	rows = spool_read(spool);
	if (rows != NIL && spool_keeps_copies(spool))
		MemoryContextSwitchTo(spool->chunk);
	return rows;
}

void
spool_end(Spool *spool)
{
	if (!spool_keeps_copies(spool))
		return;
	ExecDropSingleTupleTableSlot(spool->in);
	ExecDropSingleTupleTableSlot(spool->out);
	if (spool->sort != NULL)
		tuplesort_end(spool->sort);
	else
		tuplestore_end(spool->store);
	MemoryContextDelete(spool->chunk);
}
