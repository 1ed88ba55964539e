/*
 * update_order.c
 *	  Ordering updates so that a unique value is given up before it is taken.
 *
 * An index that is not deferrable checks each row as it is written.  So to move an address
 * or a "default" flag from one row to another, the row that has it must go first.  Rows that
 * wait for each other in a circle fail in any order, as they would in one UPDATE.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "upsert/upsert.h"

typedef struct Step
{
	Change *change;
	List *waits_for; /* of Step */
	bool reached;
} Step;

/* A value that a row has in an index now. */
typedef struct Holding
{
	Step *step;
	Comparer *index;
	NullableDatum *values;
} Holding;

static Bitmapset *
columns_of(const Comparer *index)
{
	return bms_union(index->columns, index->predicate.columns);
}

/* A new value cannot be foreseen where the table computes it. */
static bool
can_be_followed(const Target *target, const Comparer *index)
{
	return index->flaw == NULL && !index->deferrable &&
		   !bms_overlap(columns_of(index), target->layout->computed) &&
		   target_may_read(target, columns_of(index));
}

Bitmapset *
update_order_columns(const Target *target)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach (cell, target->unique)
		if (can_be_followed(target, lfirst(cell)))
			columns = bms_join(columns, columns_of(lfirst(cell)));
	return columns;
}

/* NULL if the row holds none that could be in another's way. */
static NullableDatum *
values_held(const Row *row, Comparer *index)
{
	NullableDatum *values;

	CHECK_FOR_INTERRUPTS();
	if (!row_is_indexed(row, index))
		return NULL;
	values = row_values_for(row, index);
	for (int i = 0; i < index->count; i++)
		if (values[i].isnull && !index->nulls_equal)
			return NULL;
	return values;
}

static Row *
row_after(const Change *change)
{
	Row *after = row_make(change->row->place, change->row->stored->columns);

	foreach_column (number, after->columns)
		*row_value(after, number) =
			*row_value(bms_is_member(number, change->written) ? change->row : change->row->stored,
					   number);
	return after;
}

static int
compare_holdings(const void *first, const void *second)
{
	const Holding *a = first;
	const Holding *b = second;

	CHECK_FOR_INTERRUPTS();
	return comparer_compare(a->index, a->values, b->values);
}

static void
find_waits(Step *steps, int count, Comparer *index)
{
	Holding *holdings = palloc(count * sizeof(Holding));
	int held = 0;

	for (int i = 0; i < count; i++)
	{
		holdings[held] =
			(Holding){&steps[i], index, values_held(steps[i].change->row->stored, index)};
		if (holdings[held].values != NULL)
			held++;
	}
	qsort(holdings, held, sizeof(Holding), compare_holdings);

	for (int i = 0; i < count; i++)
	{
		Holding wanted = {&steps[i], index, values_held(row_after(steps[i].change), index)};
		const Holding *holder = NULL;

		if (wanted.values != NULL)
			holder = bsearch(&wanted, holdings, held, sizeof(Holding), compare_holdings);
		if (holder != NULL && holder->step != &steps[i])
		{
			steps[i].waits_for = lappend(steps[i].waits_for, holder->step);
			steps[i].change->waits = true;
		}
	}
}

/* Depth first, with a stack of its own: each row of a long list may wait for the next. */
static List *
append_when_free(List *ordered, Step *first)
{
	List *stack = list_make1(first);

	first->reached = true;
	while (stack != NIL)
	{
		Step *step = llast(stack);
		Step *blocker = step->waits_for != NIL ? llast(step->waits_for) : NULL;

		if (blocker == NULL)
		{
			ordered = lappend(ordered, step->change);
			stack = list_delete_last(stack);
			continue;
		}
		step->waits_for = list_delete_last(step->waits_for);
		if (!blocker->reached)
			stack = lappend(stack, blocker);
		blocker->reached = true;
	}
	return ordered;
}

List *
update_order(const Target *target, const List *changes)
{
	int count = list_length(changes);
	Step *steps = palloc0(count * sizeof(Step));
	List *ordered = NIL;
	ListCell *cell;

	foreach (cell, changes)
		steps[foreach_current_index(cell)].change = lfirst(cell);
	foreach (cell, target->unique)
		if (can_be_followed(target, lfirst(cell)))
			find_waits(steps, count, lfirst(cell));
	for (int i = 0; i < count; i++)
		if (!steps[i].reached)
			ordered = append_when_free(ordered, &steps[i]);
	return ordered;
}
