/*
 * source_merge.c
 *	  Choosing among the rows that a query gives for the same identifier.
 *
 * The result is that of merge.c.  But these rows all have the same columns, and there may be
 * more of them for one identifier than memory holds, so only four are kept as they pass.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "upsert/bulk.h"
#include "upsert/upsert.h"

typedef struct Contest
{
	Row *newest;
	Row *rival;	   /* has the same version and other content, or NULL */
	Row *oldest;   /* would have created the row, and so gives the insert_only columns */
	Row *departed; /* the newest that gave way and leaves a partial index, or NULL */
} Contest;

static int
compare_versions(const Upsert *upsert, const Row *a, const Row *b)
{
	return upsert->version != NULL ? merge_compare_versions(upsert, a, b) : 0;
}

static const Column *
difference(const Upsert *upsert, const Row *a, const Row *b)
{
	return row_difference(upsert->target, a, b,
						  upsert->version != NULL ? upsert->insert_only : NULL);
}

static void
give_way(const Upsert *upsert, Contest *contest, Row *row)
{
	if (merge_leaves_index(row) &&
		(contest->departed == NULL || compare_versions(upsert, row, contest->departed) > 0))
		contest->departed = row;
}

/* Rows enter in the order that the query gave them. */
static void
enter(const Upsert *upsert, Contest *contest, Row *row)
{
	int order = compare_versions(upsert, row, contest->newest);
	TieRule on_tie = upsert->version != NULL ? upsert->on_tie : TIE_ERROR;

	if (compare_versions(upsert, row, contest->oldest) < 0)
		contest->oldest = row;
	if (order > 0 || (order == 0 && on_tie == TIE_OVERWRITE))
	{
		give_way(upsert, contest, contest->newest);
		contest->newest = row;
		contest->rival = NULL;
	}
	else if (order < 0)
		give_way(upsert, contest, row);
	else if (on_tie == TIE_ERROR && contest->rival == NULL &&
			 difference(upsert, row, contest->newest) != NULL)
		contest->rival = row;
}

/* Orders a Row against the stored one.  Nothing about it matters if that is newer. */
static int
compare_with_stored(const Upsert *upsert, Row *row)
{
	if (upsert->version != NULL)
		bulk_read(upsert->target, QUERY_SELECT, list_make1(row), upsert->version->columns);
	return row->stored != NULL ? compare_versions(upsert, row, row->stored) : 1;
}

static void
finish(const Upsert *upsert, const Contest *contest, Spool *winners)
{
	if (contest->newest == NULL)
		return;
	if (contest->rival != NULL && compare_with_stored(upsert, contest->rival) >= 0)
		merge_report_tie(upsert, contest->rival, contest->newest,
						 difference(upsert, contest->rival, contest->newest));
	if (contest->departed != NULL &&
		compare_with_stored(upsert, contest->departed) >= (upsert->on_tie == TIE_OVERWRITE ? 0 : 1))
		merge_report_departed(upsert, contest->departed, contest->newest);
	foreach_column (number, upsert->insert_only)
		if (bms_is_member(number, contest->newest->columns))
			*row_value(contest->newest, number) = *row_value(contest->oldest, number);
	spool_add(winners, contest->newest, NULL);
}

/* The last identifier of a chunk may go on in the next.  Frees what was carried before. */
static void
carry_over(const Target *target, Contest *contest, MemoryContext *carried)
{
	MemoryContext next = AllocSetContextCreate(MemoryContextGetParent(*carried), "idempotency rows",
											   ALLOCSET_SMALL_SIZES);
	MemoryContext chunk = MemoryContextSwitchTo(next);
	Row **kept[] = {&contest->newest, &contest->rival, &contest->oldest, &contest->departed};

	for (size_t i = 0; i < lengthof(kept); i++)
		if (*kept[i] != NULL)
			*kept[i] = row_copy(target, *kept[i], (*kept[i])->columns);
	MemoryContextSwitchTo(chunk);
	MemoryContextDelete(*carried);
	*carried = next;
}

Spool *
source_merge(Upsert *upsert, Spool *rows)
{
	Spool *winners = spool_like(rows, NULL, NULL);
	MemoryContext carried =
		AllocSetContextCreate(CurrentMemoryContext, "idempotency rows", ALLOCSET_SMALL_SIZES);
	Contest contest = {0};

	foreach_chunk (chunk, rows)
	{
		ListCell *cell;

		foreach (cell, chunk)
		{
			Row *row = lfirst(cell);

			if (contest.newest != NULL && row_compare(contest.newest, row) == 0)
				enter(upsert, &contest, row);
			else
			{
				finish(upsert, &contest, winners);
				contest = (Contest){.newest = row, .oldest = row};
			}
		}
		carry_over(upsert->target, &contest, &carried);
	}
	finish(upsert, &contest, winners);

	upsert->stale += spool_count(rows) - spool_count(winners);
	MemoryContextDelete(carried);
	spool_end(rows);
	return winners;
}
