/*
 * sync.c
 *	  Making a table hold the rows of a query.
 *
 * The whole query is read, converted and checked before the first write.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "common/errors.h"
#include "upsert/selection.h"
#include "upsert/upsert.h"

SQL_ENTRY_POINT(idempotency_sync);

typedef struct Sync
{
	Upsert upsert;
	const char *source;
	ParamListInfo params;
	Selection *within; /* NULL unless it deletes */
	int64 max_deleted;
	bool dry_run;
} Sync;

static int64
arg_max_deleted(FunctionCallInfo fcinfo, int n)
{
	int64 limit = arg_given(fcinfo, n) ? PG_GETARG_INT64(n) : PG_INT64_MAX;

	if (limit < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("max_deleted must not be negative"), errhint("Pass NULL for no limit."));
	return limit;
}

static const Bitmapset *
arg_insert_only(const Upsert *upsert, FunctionCallInfo fcinfo, int n)
{
	const Target *target = upsert->target;
	Bitmapset *columns = columns_as_set(target_arg_columns(target, fcinfo, n, "insert_only"));

	if (upsert->version != NULL && bms_overlap(columns, upsert->version->columns))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("column %s is in both version and insert_only",
					   target_column_names(target,
										   bms_intersect(columns, upsert->version->columns))),
				errhint("A version must be compared and written, so take it out of insert_only."));
	if (bms_overlap(columns, target->layout->computed))
		ereport(ERROR, errcode(ERRCODE_GENERATED_ALWAYS),
				errmsg("column %s in insert_only is a generated column",
					   target_column_names(target,
										   bms_intersect(columns, target->layout->computed))),
				errhint("Leave it out."));
	return columns;
}

/* The two share one array of params, and each may use any of them. */
static void
read_sql(Sync *sync, const text *source, const text *condition, Jsonb *params)
{
	int used;

	sync->source = text_to_cstring(source);
	sync->params = exec_bind_select(sync->source, params);
	used = sync->params->numParams;
	if (condition != NULL)
	{
		sync->within = palloc0(sizeof(Selection));
		sync->within->condition = text_to_cstring(condition);
		sync->within->params = exec_bind_condition(sync->upsert.target->layout->sql_name,
												   sync->within->condition, params);
		used = Max(used, sync->within->params->numParams);
	}
	exec_check_param_count(used, JB_ROOT_COUNT(params));
}

static void
check_deletions(const Sync *sync, int64 count)
{
	if (count > sync->max_deleted)
		ereport(
			ERROR, errcode(ERRCODE_VERIFICATION_FAILED),
			errmsg_plural("sync would delete %lld row of table \"%s\", and max_deleted is %lld",
						  "sync would delete %lld rows of table \"%s\", and max_deleted is %lld",
						  count, (long long) count, target_name(sync->upsert.target),
						  (long long) sync->max_deleted),
			errhint("Check that the source is complete, or raise max_deleted."));
}

static Spool *
find_others(const Sync *sync, Spool *winners)
{
	const Upsert *upsert = &sync->upsert;
	Spool *others = selection_others(upsert->target, sync->within, upsert->identifier, winners);

	check_deletions(sync, spool_count(others));
	return others;
}

/* With one snapshot, so that the counts are of one state of the table. */
static void
only_count(Sync *sync, Spool *winners)
{
	Upsert *upsert = &sync->upsert;
	Target *frozen = target_freeze(upsert->target, GetTransactionSnapshot(), NULL);

	upsert->target = frozen;
	if (sync->within != NULL)
	{
		Spool *others = find_others(sync, winners);

		upsert->deleted = spool_count(others);
		spool_end(others);
	}
	upsert_count(upsert, winners);
	target_thaw(frozen);
}

static void
write_and_delete(Sync *sync, Spool *winners)
{
	Upsert *upsert = &sync->upsert;
	Spool *others;

	/* An old snapshot may show as unchanged a row that the call before this one has changed. */
	upsert->locks_unchanged = IsolationUsesXactSnapshot();
	selection_require_current(upsert->target, sync->within, upsert->identifier, winners);
	others = find_others(sync, winners);
	prune_and_write(upsert, sync->within, others, winners);

	/* A row with a null in its identifier may have come since, and gone with its likes. */
	check_deletions(sync, upsert->deleted);
	spool_end(others);
}

static void
run(Sync *sync)
{
	Upsert *upsert = &sync->upsert;
	Spool *winners;

	/* Before the source is read, so that of two calls the later has the later source too. */
	if (sync->within != NULL && !sync->dry_run)
	{
		selection_require_local(upsert->target, "delete_within");
		selection_lock_deletions(upsert->target);
	}
	winners = source_read(upsert, sync->source, sync->params);

	if (sync->dry_run)
		only_count(sync, winners);
	else if (sync->within != NULL)
		write_and_delete(sync, winners);
	else
		upsert_write(upsert, winners);
	spool_end(winners);
}

Datum
idempotency_sync(PG_FUNCTION_ARGS)
{
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 0, "target"));
	const text *source = DatumGetTextPP(arg_required(fcinfo, 1, "source"));
	Jsonb *params = exec_arg_params(fcinfo, 2);
	Sync sync = {.max_deleted = arg_max_deleted(fcinfo, 8), .dry_run = arg_bool(fcinfo, 9, false)};
	Upsert *upsert = &sync.upsert;
	Target *target;

	if (!sync.dry_run)
		PreventCommandIfReadOnly("sync()");
	upsert->target = target = target_open(relid, sync.dry_run ? AccessShareLock : RowExclusiveLock);
	upsert_read_args(upsert, fcinfo, 3);
	upsert->insert_only = arg_insert_only(upsert, fcinfo, 6);
	read_sql(&sync, source, arg_given(fcinfo, 7) ? PG_GETARG_TEXT_PP(7) : NULL, params);
	run(&sync);
	target_close(target);

	return result_row(fcinfo, column_value(Int64GetDatum(upsert->inserted)),
					  column_value(Int64GetDatum(upsert->updated)),
					  column_value(Int64GetDatum(upsert->unchanged)),
					  column_value(Int64GetDatum(upsert->stale)),
					  column_value(Int64GetDatum(upsert->deleted)));
}
