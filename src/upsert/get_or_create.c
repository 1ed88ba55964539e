/*
 * get_or_create.c
 *	  Returning the row that matches, and creating it only once.
 *
 * A unique index on some of the matching columns lets only one creator through.
 * Without one, creators take the selection's lock and look again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "upsert/bulk.h"
#include "upsert/selection.h"

SQL_ENTRY_POINT(idempotency_get_or_create);

static Row *
read_one(const Target *target, Row *match)
{
	List *rows = selection_read(target, match, QUERY_SELECT_TWO, target->layout->all_columns);

	if (list_length(rows) > 1)
		bulk_report_several(target, match);
	return rows != NIL ? linitial(rows) : NULL;
}

static void
require_still_current(const Target *target, Row *match, const Row *seen)
{
	Target latest = *target;
	List *current;

	selection_require_local(target, "get_or_create above READ COMMITTED");
	latest.snapshot = RegisterSnapshot(GetLatestSnapshot());
	current = selection_read(&latest, match, QUERY_SELECT_TWO, target->layout->all_columns);
	UnregisterSnapshot(latest.snapshot);
	if (list_length(current) != (seen != NULL ? 1 : 0) ||
		(seen != NULL && row_difference(target, seen, linitial(current)) != NULL))
		selection_report_changed(target, match);
}

static Row *
get(const Target *target, Row *match)
{
	Row *found = read_one(target, match);

	if (IsolationUsesXactSnapshot())
		require_still_current(target, match, found);
	return found;
}

/* NULL if something was in the way. */
static Row *
create(const Target *target, Row *match, Row *row, Comparer *unique, int attempt)
{
	RowQuery query = {.kind = attempt < LAST_ATTEMPT ? QUERY_INSERT_UNLESS_TAKEN : QUERY_INSERT,
					  .identifier = unique,
					  .written = row->columns};
	QueryEffect effect = query_run(target, &query, list_make1(row), NULL);
	Row *created;

	if (effect.conflicts > 0)
		return NULL;
	if (effect.affected == 0)
		bulk_report_skipped(target, match, "create");

	/* Read back as a repeat will, after any AFTER trigger. */
	created = read_one(target, match);
	if (created == NULL)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				errmsg("the new row of table \"%s\" does not match %s", target_name(target),
					   row_describe(target, match)),
				errdetail("A trigger changed it or a policy hides it, so every retry would "
						  "create another."),
				errhint("Pass the matching columns as the table would store them."));
	return created;
}

static Row *
get_or_create(const Target *target, Row *match, Row *row, bool *created)
{
	Row *found = get(target, match);
	Comparer *unique = identifier_within(target, match->columns);

	if (found != NULL)
		return found;
	PreventCommandIfReadOnly("get_or_create()");
	if (unique == NULL || target_has_heirs(target))
	{
		selection_require_local(target, "get_or_create without a unique index");
		selection_lock(target, match);
		found = get(target, match);
	}

	for (int attempt = 1; found == NULL; attempt++)
	{
		found = create(target, match, row, unique, attempt);
		*created = found != NULL;
		if (found == NULL)
			found = get(target, match);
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
	Row *match = selection_make(target, values, "match");
	Row *row = read_defaults(target, arg_jsonb(fcinfo, 2));
	bool created = false;
	Datum state;

	row_include(target, row, match);
	row = get_or_create(target, match, row, &created);
	state = SPI_datumTransfer(JsonbPGetDatum(row_as_json(target, row, row->columns)), false, -1);
	target_close(target);

	return result_row(fcinfo, column_value(BoolGetDatum(created)), column_value(state));
}
