/*
 * get_or_create.c
 *	  Returning the row that matches, and creating it only once.
 *
 * A plain unique index on some of the matching columns lets only one creator through.
 * Without one, creators take the lock on the matching values and look again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "upsert/bulk.h"
#include "upsert/match.h"
#include "upsert/selection.h"

SQL_ENTRY_POINT(idempotency_get_or_create);

/* The stored row that has a Row's identifier, or NULL. */
static Row *
read_one(const Target *target, Row *wanted)
{
	RowQuery query = {.kind = QUERY_SELECT_TWO,
					  .identifier = wanted->identifier,
					  .returned = target->layout->all_columns};
	List *rows = NIL;

	query_run(target, &query, list_make1(wanted), &rows);
	if (list_length(rows) > 1)
		bulk_report_several(target, wanted);
	return rows != NIL ? linitial(rows) : NULL;
}

/* The row that has the values, or else one that an insert of "row" would collide with. */
static Row *
find(const Target *target, Row *match, const Row *row, bool has_collided)
{
	Row *covering = match_covering(target, match);
	Row *found = read_one(target, covering != NULL ? covering : match);
	List *collisions = found == NULL ? match_collisions(target, match, row, !has_collided) : NIL;
	ListCell *cell;

	foreach (cell, collisions)
		if (found == NULL &&
			(covering == NULL || ((Row *) lfirst(cell))->identifier != covering->identifier))
			found = read_one(target, lfirst(cell));
	return found;
}

static Row *
get(const Target *target, Row *match, const Row *row, bool has_collided)
{
	Row *seen = find(target, match, row, has_collided);
	Target *latest;
	Row *current;

	if (!IsolationUsesXactSnapshot())
		return seen;
	selection_require_local(target, "get_or_create above READ COMMITTED");
	latest = target_freeze(target, GetLatestSnapshot(), NULL);
	current = find(latest, match, row, has_collided);
	target_thaw(latest);
	if ((current == NULL) != (seen == NULL) ||
		(seen != NULL && row_difference(target, seen, current, NULL) != NULL))
		selection_report_changed(target, match);
	return seen;
}

/* NULL if something was in the way. */
static Row *
create(const Target *target, Row *match, Row *row, const Comparer *guard, int attempt)
{
	const Layout *layout = target->layout;

	/* PostgreSQL refuses ON CONFLICT on a table with rules, and the lock can do without. */
	bool may_conflict =
		attempt < LAST_ATTEMPT && layout->arbiters != NIL && (guard != NULL || !layout->has_rules);
	RowQuery query = {.kind = may_conflict ? QUERY_INSERT_UNLESS_TAKEN : QUERY_INSERT,
					  .identifier = match->identifier,
					  .written = insert_columns(target, row->columns),
					  .returned = guard != NULL && bulk_row_security_applies(target)
									  ? guard->columns
									  : NULL};
	QueryEffect effect = query_run(target, &query, list_make1(row), NULL);
	Row *created;

	if (effect.conflicts > 0)
		return NULL;
	if (effect.affected == 0)
		bulk_report_skipped(target, match, "create");

	/* Read back as a repeat will, after any AFTER trigger. */
	created = find(target, match, row, false);
	if (created == NULL)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				errmsg("the new row of table \"%s\" does not match %s", target_name(target),
					   row_describe(target, match)),
				errdetail("A trigger changed it or a policy hides it, so every retry would "
						  "create another."),
				errhint("Pass the matching columns as the table would store them."));
	bulk_check_computed(target, row, created);
	return created;
}

static Row *
get_or_create(const Target *target, Row *match, Row *row, bool *created)
{
	Row *found = get(target, match, row, false);
	const Comparer *guard;

	if (found != NULL)
		return found;
	PreventCommandIfReadOnly("get_or_create()");
	guard = match_guard(target, match);
	if (guard == NULL || target_has_heirs(target))
	{
		selection_require_local(target, "get_or_create without a unique index");
		selection_lock(target, match);
		found = get(target, match, row, false);
	}

	for (int attempt = 1; found == NULL; attempt++)
	{
		found = create(target, match, row, guard, attempt);
		*created = found != NULL;
		if (found == NULL)
			found = get(target, match, row, true);
	}
	return found;
}

static Row *
read_defaults(const Target *target, Jsonb *defaults)
{
	Place place = {"defaults", 0};
	JsonbValue value;

	if (defaults == NULL)
		return row_make(place, NULL);
	JsonbToJsonbValue(defaults, &value);
	return row_read(target,
					json_require(&value, WJB_BEGIN_OBJECT, place, "an object keyed by column name"),
					place);
}

Datum
idempotency_get_or_create(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 0, "target"));
	JsonbContainer *values = json_arg_object(fcinfo, 1, "match");
	Target *target = target_open(relid, AccessShareLock);
	Row *match = match_read(target, values);
	Row *row = read_defaults(target, arg_jsonb(fcinfo, 2));
	bool created = false;
	Datum state;

	row_include(target, row, match);
	row = get_or_create(target, match, row, &created);
	state = SPI_datumTransfer(JsonbPGetDatum(row_as_json(target, row, row->columns)), false, -1);
	target_close(target);

	return result_row(fcinfo, column_value(BoolGetDatum(created)), column_value(state));
}
