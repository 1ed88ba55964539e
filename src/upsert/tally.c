/*
 * tally.c
 *	  Reading events by their columns' types, and combining those that are for one row.
 *
 * Sums, least and greatest values come out the same in any order and any grouping.  So
 * one write of the combined values leaves what a write for each event would leave.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/typcache.h"

#include "common/call.h"
#include "common/json_object.h"
#include "upsert/amount.h"
#include "upsert/bulk.h"
#include "upsert/tally.h"

#define SLOTS_PER_EVENT 4
#define MAX_SLOTS 65536

/* A ValueReader for a member of "min" or "max". */
static NullableDatum
read_extreme(const Target *target, const Column *column, JsonbValue *member)
{
	NullableDatum value;

	if (!OidIsValid(lookup_type_cache(column->base_type, TYPECACHE_LT_OPR)->lt_opr))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("type %s has no order", format_type_be(column->type)),
				errhint("Use min and max on a column whose values can be sorted."));
	if (member->type == jbvNull)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("the value must not be null"),
				errhint("Pass a value, or leave the column out."));
	value.value = json_to_datum(target_converter(target, column), member, &value.isnull);
	return value;
}

/* Whether a value takes the place of another in a column of "min" or "max".  A tie does not. */
static bool
goes_beyond(Sheet *sheet, int number, const NullableDatum *value, const NullableDatum *other)
{
	const Column *column = target_column(sheet->target, number);
	int order;

	if (other->isnull)
		return true;
	if (sheet->orders == NULL)
		sheet->orders = palloc0(sheet->target->layout->column_count * sizeof(Comparer *));
	if (sheet->orders[number - 1] == NULL)
		sheet->orders[number - 1] = comparer_for_versions(list_make1(unconstify(Column *, column)));
	order = comparer_compare(sheet->orders[number - 1], value, other);
	return bms_is_member(number, sheet->columns[PART_MIN]) ? order < 0 : order > 0;
}

/* Frees each sum that it replaces, since one delta of many digits makes all later sums as long. */
static void
add_to_sum(Tally *tally, int number, Datum amount)
{
	NullableDatum *sum = row_value(&tally->row, number);
	Datum previous = sum->value;

	sum->value = amount_add(previous, amount);
	if (bms_is_member(number, tally->summed))
		pfree(DatumGetPointer(previous));
	else
		tally->summed = bms_add_member(tally->summed, number);
}

/* Takes these columns of a Row into a Tally. */
static void
combine(Sheet *sheet, Tally *tally, const Row *more, const Bitmapset *columns)
{
	bool has_all = true;

	foreach_column (number, columns)
	{
		const NullableDatum *value = row_value(more, number);
		NullableDatum *so_far;

		if (!bms_is_member(number, tally->changed))
		{
			has_all = false;
			continue;
		}
		so_far = row_value(&tally->row, number);
		if (bms_is_member(number, sheet->columns[PART_DELTAS]))
			add_to_sum(tally, number, value->value);
		else if (goes_beyond(sheet, number, value, so_far))
			*so_far = *value;
	}
	if (has_all)
		return;
	row_fill(&tally->row, more, columns);
	tally->changed = bms_union(tally->changed, columns);
}

/* Raises 22023 if an operation's columns also identify the row, or have another operation. */
static void
check_columns(const Sheet *sheet, const Event *event, EventPart part, const Bitmapset *matched)
{
	const Row *operands = event->operands[part];

	if (bms_overlap(matched, operands->columns))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("column %s is in both %s and %s",
					   target_column_names(sheet->target,
										   bms_intersect(matched, operands->columns)),
					   place_name(event_part_place(event, PART_MATCH)),
					   place_name(operands->place)),
				errhint("A column either identifies the row or is incremented."));

	for (EventPart other = PART_DELTAS; other < PART_COUNT; other++)
		if (other != part && bms_overlap(sheet->columns[other], operands->columns))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("column %s is in %s, but this call also has it in \"%s\"",
						   target_column_names(sheet->target, bms_intersect(sheet->columns[other],
																			operands->columns)),
						   place_name(operands->place), event_part_name(other)),
					errhint("Use one operation for a column in one call."));
}

static void
add_event(Sheet *sheet, Tally *tally, Event *event, const Bitmapset *matched)
{
	for (EventPart part = PART_DELTAS; part < PART_COUNT; part++)
	{
		Row *operands;

		if (event->parts[part] == NULL)
			continue;
		operands = event->operands[part] =
			row_read_with(sheet->target, event->parts[part], event_part_place(event, part),
						  part == PART_DELTAS ? amount_read : read_extreme);
		check_columns(sheet, event, part, matched);
		sheet->columns[part] = bms_add_members(sheet->columns[part], operands->columns);
		combine(sheet, tally, operands, operands->columns);
	}
	event->tally = tally;
}

static Tally *
begin_tally(Sheet *sheet, Event *event)
{
	Tally *tally = palloc0(sizeof(Tally));
	Row *match =
		row_read(sheet->target, event->parts[PART_MATCH], event_part_place(event, PART_MATCH));
	ErrorContextCallback context;

	tally->first = event;
	tally->row = *match;
	add_event(sheet, tally, event, match->columns);
	place_begin_context(&context, &event->place);
	row_identify(&tally->row, identifier_require(sheet->target, match->columns));
	error_context_stack = context.previous;
	tally->row.place = event->place;
	sheet->columns[PART_MATCH] = bms_add_members(sheet->columns[PART_MATCH], match->columns);
	return tally;
}

static bool
is_spelt_alike(const Event *a, const Event *b)
{
	return a->match_bytes == b->match_bytes &&
		   memcmp(a->parts[PART_MATCH], b->parts[PART_MATCH], a->match_bytes) == 0;
}

/* A new row is spelt as in its first event, which in a stream need not be the first one given. */
static int
compare_tallies(const ListCell *first, const ListCell *second)
{
	const Tally *a = lfirst(first);
	const Tally *b = lfirst(second);
	int order = row_compare(&a->row, &b->row);

	return order != 0 ? order : a->number - b->number;
}

/*
 * Most events of a batch repeat an earlier one's match byte for byte, and need not have it
 * converted and sorted again.  So each slot remembers the last Tally whose match hashed to it.
 * A miss only makes another Tally for the row, which is merged after sorting.
 */
List *
tallies_read(Sheet *sheet, const List *events)
{
	uint32 slot_count;
	Tally **slots;
	List *tallies = NIL;
	ListCell *cell;

	if (list_length(events) == 1)
		return list_make1(begin_tally(sheet, linitial(events)));

	slot_count = Min(list_length(events), MAX_SLOTS / SLOTS_PER_EVENT) * SLOTS_PER_EVENT;
	slots = palloc0(slot_count * sizeof(Tally *));
	foreach (cell, events)
	{
		Event *event = lfirst(cell);
		uint32 hash = hash_bytes((unsigned char *) event->parts[PART_MATCH], event->match_bytes);
		Tally **slot = &slots[hash % slot_count];

		if (*slot != NULL && is_spelt_alike((*slot)->first, event))
		{
			add_event(sheet, *slot, event, (*slot)->row.identifier->columns);
			(*slot)->has_several = true;
		}
		else
		{
			*slot = begin_tally(sheet, event);
			(*slot)->number = list_length(tallies);
			tallies = lappend(tallies, *slot);
		}
	}
	pfree(slots);
	list_sort(tallies, compare_tallies);
	return tallies_merge(sheet, tallies, NULL);
}

List *
tallies_merge(Sheet *sheet, const List *sorted, Comparer *lock_order)
{
	List *merged = NIL;
	ListCell *cell;

	foreach (cell, sorted)
	{
		Tally *tally = lfirst(cell);
		Tally *last = merged != NIL ? llast(merged) : NULL;

		/* A column that one identifier matches on may be changed under another. */
		if (last != NULL &&
			row_compare(bulk_locked_as(&last->row, lock_order),
						bulk_locked_as(&tally->row, lock_order)) == 0 &&
			!bms_overlap(last->row.identifier->columns, tally->changed))
		{
			combine(sheet, last, &tally->row, tally->changed);
			last->has_several = true;
			tally->merged_into = last;
		}
		else
			merged = lappend(merged, tally);
	}
	return merged;
}

Datum
tally_first_value(Sheet *sheet, const Tally *tally, const Column *column)
{
	const NullableDatum *given = row_value(&tally->row, column->number);
	EventPart part = bms_is_member(column->number, sheet->columns[PART_MIN]) ? PART_MIN : PART_MAX;
	const Row *of_first = tally->first->operands[part];
	Node *fallback;
	NullableDatum start;

	if (bms_is_member(column->number, sheet->columns[PART_DELTAS]))
		return amount_first_value(sheet->target, column, given->value);
	if (of_first != NULL && bms_is_member(column->number, of_first->columns))
		return given->value;

	/* Sent alone, the first event would create the row with the column's default. */
	fallback = target_column_default(sheet->target, column);
	start = fallback != NULL ? expression_constant(fallback) : column_pointer(NULL);
	return goes_beyond(sheet, column->number, given, &start) ? given->value : start.value;
}

bool
tally_changes_nothing(Sheet *sheet, const Tally *tally)
{
	foreach_column (number, tally->changed)
	{
		const NullableDatum *value = row_value(&tally->row, number);

		if (bms_is_member(number, sheet->columns[PART_DELTAS])
				? !amount_is_zero(value->value)
				: goes_beyond(sheet, number, value, row_value(tally->row.stored, number)))
			return false;
	}
	return true;
}

Jsonb *
tally_result(const Target *target, const Event *event)
{
	Tally *tally = event->tally;
	Bitmapset *columns = bms_copy(tally->row.identifier->columns);

	for (EventPart part = PART_DELTAS; part < PART_COUNT; part++)
		if (event->operands[part] != NULL)
			columns = bms_add_members(columns, event->operands[part]->columns);
	while (tally->merged_into != NULL)
		tally = tally->merged_into;

	/* The events for one row mostly show the same columns. */
	if (tally->result == NULL || !bms_equal(tally->result_columns, columns))
	{
		tally->result = row_as_json(target, tally->row.stored, columns);
		tally->result_columns = columns;
	}
	return tally->result;
}

void
tally_push_deltas(const Target *target, const Event *event, JsonbParseState **builder)
{
	const Row *deltas = event->operands[PART_DELTAS];

	pushJsonbValue(builder, WJB_BEGIN_OBJECT, NULL);
	foreach_column (number, deltas != NULL ? deltas->columns : NULL)
	{
		JsonbValue json = {.type = jbvNumeric};

		json_push_string(builder, WJB_KEY, target_column(target, number)->name);
		json.val.numeric = DatumGetNumeric(row_value(deltas, number)->value);
		pushJsonbValue(builder, WJB_VALUE, &json);
	}
	pushJsonbValue(builder, WJB_END_OBJECT, NULL);
}
