/*
 * range.c
 *	  Finding a chunk's stored rows with one scan of an index, in place of a probe for each.
 *
 * A load usually has most of the rows between its first identifier and its last, or the table
 * has none there yet.  Reading them in a row is then several times cheaper.  Where the table has
 * many more, the scan is given up, and is tried again only after a pause that doubles.
 */
#include "postgres.h"

#include "upsert/bulk.h"

#define MIN_ROWS_TO_SCAN 200
#define MAX_STORED_FOR_EACH_GIVEN 2

/* The limit counts only rows that come back, so a scan must not have many to pass over. */
static bool
can_be_scanned(const Target *target)
{
	Form_pg_class table = target->table->rd_rel;

	return !table->relrowsecurity && !table->relhassubclass && !target->layout->filtered &&
		   !target->layout->distributed;
}

/* The first part in which two Rows differ, or -1 if SQL cannot name the range between them. */
static int
range_part(const Row *first, const Row *last)
{
	Comparer *identifier = first->identifier;

	for (int i = 0; i < identifier->count && !first->id_values[i].isnull; i++)
		if (comparer_compare_part(identifier, i, first->id_values, last->id_values) != 0)
			return OidIsValid(identifier->parts[i].at_least) &&
						   OidIsValid(identifier->parts[i].at_most)
					   ? i
					   : -1;
	return -1;
}

static void
pair_up(const Target *target, const List *rows, List *stored)
{
	int next = 0;
	ListCell *cell;

	foreach (cell, stored)
		row_identify_stored(lfirst(cell), ((Row *) linitial(rows))->identifier);
	rows_sort(stored);
	foreach (cell, rows)
	{
		Row *row = lfirst(cell);
		int order;

		row->stored = NULL;
		for (;
			 next < list_length(stored) && (order = row_compare(list_nth(stored, next), row)) <= 0;
			 next++)
		{
			if (order == 0 && row->stored != NULL)
				bulk_report_several(target, row);
			if (order == 0)
				row->stored = list_nth(stored, next);
		}
	}
}

/* False if the range holds too many. */
static bool
scan(const Target *target, const List *rows, int part, const Bitmapset *columns)
{
	const Row *first = linitial(rows);
	int limit = MAX_STORED_FOR_EACH_GIVEN * list_length(rows);
	List *stored = query_range(target, first, llast(rows), part,
							   bms_union(columns, first->identifier->columns), limit);

	if (list_length(stored) == limit)
		return false;
	pair_up(target, rows, stored);
	return true;
}

void
range_read(const Target *target, RangeHistory *history, const List *rows, const Bitmapset *columns)
{
	int part = list_length(rows) >= MIN_ROWS_TO_SCAN && can_be_scanned(target)
				   ? range_part(linitial(rows), llast(rows))
				   : -1;

	if (history->chunks_to_skip > 0)
		history->chunks_to_skip--;
	else if (part >= 0 && scan(target, rows, part, columns))
	{
		history->pause = 0;
		return;
	}
	else if (part >= 0)
	{
		history->chunks_to_skip = history->pause;
		history->pause = 2 * history->pause + 1;
	}
	bulk_read(target, QUERY_SELECT, rows, columns);
}
