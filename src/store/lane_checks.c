/*
 * lane_checks.c
 *	  Storing and finding lane checks.  work/lane.c says what they are for.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_collation.h"
#include "utils/fmgroids.h"

#include "store/gaps.h"
#include "store/internal.h"

void
lane_check_add(const Lane *lane, bool woken)
{
	Relation table = tables_open(TABLE_LANE_CHECKS, RowExclusiveLock);
	LaneCheckRow row = {*lane, store_random_uuid(), woken};
	ItemPointerData tid;

	ItemPointerSetInvalid(&tid);
	direct_write_row(table, TABLE_LANE_CHECKS, &row, &tid);
	table_close(table, NoLock);

	/* lane_check_next may have recorded that the queue has nothing to do. */
	if (!woken)
		gaps_forget();
}

bool
lane_check_next(Lane *lane)
{
	/* A long transaction may leave checks on many lanes, so a queue with no others is one gap. */
	bool minds_gaps = lane->name == NULL && gaps_are_likely();
	IndexPlace start = place_of_checks(lane->queue);
	IndexPlace end = place_after(start);
	ScanKeyData bounds[2];
	Walk *walk;
	const LaneCheckRow *check;
	int passed = 0;

	if (minds_gaps && gaps_find(&start, &end))
		return false;

	bound_text_equal(&bounds[0], 1, lane->queue);
	ScanKeyEntryInitialize(&bounds[1], 0, 2, BTGreaterStrategyNumber, InvalidOid, C_COLLATION_OID,
						   F_TEXT_GT, PointerGetDatum(lane->name));
	walk = walk_begin(INDEX_LANE_CHECKS, bounds, lane->name != NULL ? 2 : 1);

	/* A check that this transaction left on a lane that it found awake is meant for later ones. */
	while ((check = walk_next_check(walk)) != NULL && check->woken && walk_is_own(walk))
		passed++;
	if (check != NULL)
		lane->name = DatumGetTextPCopy(PointerGetDatum(check->lane.name));
	else if (minds_gaps && passed >= SHORTEST_GAP)
		gaps_add(&start, &end);
	walk_end(walk);
	return check != NULL;
}

List *
lane_check_list(void)
{
	ScanKeyData none;
	Walk *walk = walk_begin(INDEX_LANE_CHECKS, &none, 0);
	const LaneCheckRow *check;
	List *lanes = NIL;

	while ((check = walk_next_check(walk)) != NULL)
	{
		Lane *lane = palloc(sizeof(Lane));

		lane->queue = DatumGetTextPCopy(PointerGetDatum(check->lane.queue));
		lane->name = DatumGetTextPCopy(PointerGetDatum(check->lane.name));
		lanes = lappend(lanes, lane);
	}
	walk_end(walk);
	return lanes;
}
