/*
 * difference.c
 *	  The net effect of the rows that were added to a table and taken from it.
 *
 * Rows are kept as hashes.  Equal ones cancel out.  Of the rest, an old and a new
 * row with one primary key are a changed row, and so is one that UPDATE replaced.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "compat.h"
#include "rehearse/rehearse.h"

struct RowReader
{
	Footprint *footprint;
	int *places; /* of each attribute in column_names, or -1 */
	Bitmapset *primary;
	MemoryContext scratch;
};

typedef struct Content
{
	uint64 hash;
	uint64 primary; /* 0 without a primary key */
	int64 balance;	/* how many more such rows there are than before */
	int64 updated;	/* how many of the old ones UPDATE replaced */
	int count;
	uint32 *values; /* by place in column_names; 0 for NULL */
} Content;

static int
place_of(Footprint *footprint, const char *name)
{
	MemoryContext caller;
	ListCell *cell;

	foreach (cell, footprint->column_names)
		if (strcmp(lfirst(cell), name) == 0)
			return foreach_current_index(cell);

	caller = MemoryContextSwitchTo(footprint->context);
	footprint->column_names = lappend(footprint->column_names, pstrdup(name));
	MemoryContextSwitchTo(caller);
	return list_length(footprint->column_names) - 1;
}

RowReader *
difference_reader(Footprint *footprint, Relation relation)
{
	TupleDesc shape = RelationGetDescr(relation);
	RowReader *reader = palloc0(sizeof(RowReader));

	if (footprint->rows == NULL)
	{
		HASHCTL options = {.keysize = sizeof(uint64),
						   .entrysize = sizeof(Content),
						   .hcxt = footprint->context};

		footprint->rows = hash_create("idempotency rehearsal", 64, &options,
									  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	reader->footprint = footprint;
	reader->primary = RelationGetIndexAttrBitmap(relation, INDEX_ATTR_BITMAP_PRIMARY_KEY);
	reader->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "idempotency row", ALLOCSET_DEFAULT_SIZES);
	reader->places = palloc(shape->natts * sizeof(int));
	for (int i = 0; i < shape->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(shape, i);

		reader->places[i] =
			attribute->attisdropped ? -1 : place_of(footprint, NameStr(attribute->attname));
	}
	return reader;
}

static uint64
hash_value(Datum value, Form_pg_attribute attribute, int place)
{
	const void *bytes = DatumGetPointer(value);
	Size length;

	if (attribute->attbyval)
	{
		bytes = &value;
		length = sizeof(Datum);
	}
	else if (attribute->attlen == -1)
	{
		const struct varlena *whole = PG_DETOAST_DATUM_PACKED(value);

		bytes = VARDATA_ANY(whole);
		length = VARSIZE_ANY_EXHDR(whole);
	}
	else
		length = datumGetSize(value, false, attribute->attlen);
	return hash_bytes_extended(bytes, (int) length, place + 1);
}

static void
hash_row(const RowReader *reader, TupleTableSlot *row, Content *content)
{
	slot_getallattrs(row);
	content->count = list_length(reader->footprint->column_names);
	content->values = palloc0(content->count * sizeof(uint32));
	for (int i = 0; i < row->tts_nvalid; i++)
	{
		int place = reader->places[i];
		uint64 hash;

		if (place < 0 || row->tts_isnull[i])
			continue;
		hash = hash_value(row->tts_values[i], TupleDescAttr(row->tts_tupleDescriptor, i), place);
		content->values[place] = (uint32) hash;
		content->hash += hash;
		if (bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, reader->primary))
			content->primary += hash;
	}
}

void
difference_add_row(RowReader *reader, TupleTableSlot *row, RowFate fate, bool readable)
{
	Footprint *footprint = reader->footprint;
	MemoryContext caller = MemoryContextSwitchTo(reader->scratch);
	Content seen = {0};
	Content *content;
	bool known;

	if (readable)
		hash_row(reader, row, &seen);
	else
	{
		footprint->unreadable = true;
		seen.hash = fate == FATE_ADDED;
	}

	content = hash_search(footprint->rows, &seen.hash, HASH_ENTER, &known);
	if (!known)
	{
		*content = seen;
		content->values = MemoryContextAlloc(footprint->context, seen.count * sizeof(uint32));
		for (int i = 0; i < seen.count; i++)
			content->values[i] = seen.values[i];
	}
	content->balance += fate == FATE_ADDED ? 1 : -1;
	content->updated += fate == FATE_UPDATED;

	MemoryContextSwitchTo(caller);
	MemoryContextReset(reader->scratch);
}

static uint32
value_at(const Content *content, int place)
{
	return place < content->count ? content->values[place] : 0;
}

static int
compare_primaries(const ListCell *first, const ListCell *second)
{
	const Content *a = lfirst(first);
	const Content *b = lfirst(second);

	CHECK_FOR_INTERRUPTS();
	return (a->primary > b->primary) - (a->primary < b->primary);
}

/* What has not cancelled out, by primary key. */
static List *
remaining_rows(const Footprint *footprint)
{
	List *rows = NIL;
	HASH_SEQ_STATUS walk;
	Content *content;

	if (footprint->rows == NULL)
		return NIL;
	hash_seq_init(&walk, footprint->rows);
	while ((content = hash_seq_search(&walk)) != NULL)
		if (content->balance != 0)
			rows = lappend(rows, content);
	list_sort(rows, compare_primaries);
	return rows;
}

Difference
difference_of(const Footprint *footprint)
{
	int columns = list_length(footprint->column_names);
	List *rows = remaining_rows(footprint);
	bool *moved = palloc0(columns * sizeof(bool));
	uint64 *drift = palloc0(columns * sizeof(uint64));
	Difference difference = {0};
	int64 updated = 0;

	for (int i = 0; i < list_length(rows); i++)
	{
		const Content *row = list_nth(rows, i);
		const Content *next = i + 1 < list_length(rows) ? list_nth(rows, i + 1) : NULL;

		CHECK_FOR_INTERRUPTS();
		if (next != NULL && row->primary != 0 && row->primary == next->primary &&
			row->balance == -next->balance)
		{
			difference.changed += Max(row->balance, next->balance);
			for (int place = 0; place < columns; place++)
				moved[place] = moved[place] || value_at(row, place) != value_at(next, place);
			i++;
			continue;
		}

		if (row->balance > 0)
			difference.added += row->balance;
		else
		{
			difference.removed -= row->balance;
			updated += Min(row->updated, -row->balance);
		}
		for (int place = 0; place < columns; place++)
			drift[place] += (uint64) row->balance * value_at(row, place);
	}

	/* Where as many rows came as went, the columns whose values differ are what moved. */
	for (int place = 0; place < columns; place++)
		if (moved[place] ||
			(drift[place] != 0 && (difference.added == difference.removed || updated > 0)))
			difference.moved = lappend(difference.moved, list_nth(footprint->column_names, place));

	updated = Min(updated, difference.added);
	difference.changed += updated;
	difference.added -= updated;
	difference.removed -= updated;
	return difference;
}
