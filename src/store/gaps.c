/*
 * gaps.c
 *	  Stretches of an index that this transaction has emptied.
 *
 * PostgreSQL cannot remove the index entries of a task until the transaction that took it has
 * ended.  One that takes many tasks, a call at a time, would read the entries of all the earlier
 * ones again in every call.  So a walk records each long stretch of dead entries as a gap, and
 * the transaction's later walks jump over it.
 *
 * A task that this transaction writes into a gap splits the gap.  One that another transaction
 * writes there, such as an urgent or a retried task, goes unseen.  So all gaps are dropped from
 * time to time, as often as reading their entries again stays a small part of the work.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "utils/memutils.h"

#include "common/locks.h"
#include "common/transaction.h"
#include "store/gaps.h"

/* Gaps last this long for each changed row.  Reading a dead entry takes about a tenth of it. */
#define MICROSECONDS_PER_CHANGE 5
#define MAX_GAPS 4096

typedef struct Gap
{
	IndexPlace from;
	IndexPlace end;
	uint64 last_use; /* the value of "uses" when it was last found */
} Gap;

/* In order, and with no overlaps. */
static Gap *gaps;
static int gap_count;

static uint64 uses;
static int64 changes;
static TimestampTz first_added_at;
static SubTransactionId last_added_in;

bool
place_of(WalkIndex index, const WorkRow *task, IndexPlace *place)
{
	bool offered =
		task->stage == STAGE_READY || task->stage == STAGE_LATER || task->stage == STAGE_TAKEN;
	char list_letter = '\0';

	if (index == INDEX_BY_PRIORITY && offered)
	{
		*place = (IndexPlace){.order = {-task->priority,
										task->stage == STAGE_LATER ? task->due_at : task->first_due,
										task->submitted_at},
							  .first_column = 3,
							  .columns = 3};
		list_letter = task->stage;
	}
	else if (index == INDEX_BY_LANE && task->lane != NULL && task->stage != STAGE_FAILED)
	{
		*place = (IndexPlace){.order = {-task->holds_lane, task->submitted_at},
							  .first_column = 3,
							  .columns = 2};

		/*
		 * A lane's holder must never go unseen, so holders are a list of their own.  It has a
		 * gap only if this transaction has changed a holder, and then no other can lease a task.
		 */
		list_letter = task->holds_lane ? 'h' : 'w';
	}
	else if (index == INDEX_BY_STOP && task->lane != NULL && offered)
		*place = (IndexPlace){.order = {task->stops_at}, .first_column = 2, .columns = 1};
	else
		return false;

	place->list =
		hash_combine64(locks_hash(task->queue, index == INDEX_BY_LANE ? task->lane : task->queue),
					   list_letter);
	return true;
}

IndexPlace
place_of_checks(const text *queue)
{
	return (IndexPlace){.list = locks_hash(queue, queue), .columns = 1};
}

IndexPlace
place_after(IndexPlace place)
{
	int64 *last = &place.order[place.columns - 1];

	*last += *last != NEVER;
	return place;
}

int
place_compare(const IndexPlace *a, const IndexPlace *b)
{
	if (a->list != b->list)
		return a->list < b->list ? -1 : 1;
	for (int i = 0; i < MAX_ORDER_COLUMNS; i++)
		if (a->order[i] != b->order[i])
			return a->order[i] < b->order[i] ? -1 : 1;
	return 0;
}

void
gaps_forget(void)
{
	gap_count = 0;
}

uint64
gaps_count_jumps(void)
{
	return uses;
}

void
gaps_forget_jumped(uint64 since)
{
	int kept = 0;

	for (int i = 0; i < gap_count; i++)
		if (gaps[i].last_use <= since)
			gaps[kept++] = gaps[i];
	gap_count = kept;
}

void
gaps_undo_since(SubTransactionId aborted)
{
	/* The tasks that it took are back. */
	if (last_added_in >= aborted)
		gaps_forget();
}

static void
forget_last_transaction(void)
{
	static uint64 transaction;

	if (transaction_is_new(&transaction))
		changes = gap_count = 0;
}

bool
gaps_are_likely(void)
{
	forget_last_transaction();
	if (gap_count > 0)
	{
		int64 age = GetCurrentTimestamp() - first_added_at;

		if (age < 0 || age > changes * MICROSECONDS_PER_CHANGE)
			gaps_forget();
	}
	return changes >= SHORTEST_GAP;
}

/* The position of the first gap that ends after a place. */
static int
search(const IndexPlace *place)
{
	int low = 0;
	int high = gap_count;

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (place_compare(&gaps[middle].end, place) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static Gap *
gap_around(const IndexPlace *place)
{
	int i = search(place);

	return i < gap_count && place_compare(&gaps[i].from, place) <= 0 ? &gaps[i] : NULL;
}

bool
gaps_find(const IndexPlace *place, IndexPlace *end)
{
	Gap *gap = gap_around(place);

	if (gap == NULL)
		return false;
	gap->last_use = ++uses;
	*end = gap->end;
	return true;
}

/* Puts a gap in the place of those from "first" up to "end". */
static void
replace(int first, int end, Gap gap)
{
	if (gap_count == MAX_GAPS && first == end)
		first = end = gap_count = 0;
	if (end != first + 1)
		memmove(&gaps[first + 1], &gaps[end], (gap_count - end) * sizeof(Gap));
	gaps[first] = gap;
	gap_count += 1 - (end - first);
}

void
gaps_add(const IndexPlace *from, const IndexPlace *end)
{
	int first = search(from);
	int after = first;

	if (place_compare(from, end) >= 0)
		return;
	if (gaps == NULL)
		gaps = MemoryContextAlloc(TopMemoryContext, MAX_GAPS * sizeof(Gap));
	if (gap_count == 0)
	{
		first_added_at = GetCurrentTimestamp();
		last_added_in = InvalidSubTransactionId;
	}
	last_added_in = Max(last_added_in, GetCurrentSubTransactionId());

	while (after < gap_count && place_compare(&gaps[after].from, end) < 0)
		after++;
	replace(first, after, (Gap){*from, *end, uses});
}

void
gaps_note_change(const WorkRow *written)
{
	forget_last_transaction();
	changes++;
	for (WalkIndex index = 0; index < INDEX_COUNT && written != NULL && gap_count > 0; index++)
	{
		IndexPlace place;
		Gap *gap = place_of(index, written, &place) ? gap_around(&place) : NULL;

		if (gap != NULL)
		{
			int next = (int) (gap - gaps) + 1;
			Gap rest = {place_after(place), gap->end, gap->last_use};

			gap->end = place;
			if (place_compare(&rest.from, &rest.end) < 0)
				replace(next, next, rest);
		}
	}
}
