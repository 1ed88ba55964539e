/*
 * visible_rows.c
 *	  Which rows of a table the caller of rehearse could read for itself.
 *
 * rehearse reads tables directly.  If it compared any other row, a script could
 * write a guess over a hidden value, and learn from the answer whether it was right.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "common/catalog.h"
#include "common/transaction.h"
#include "compat.h"
#include "rehearse/rehearse.h"

typedef struct PolicyTest
{
	SPIPlanPtr plan;
	TupleTableSlot *row;
	Snapshot snapshot;
	bool found;
} PolicyTest;

static void
add_route(VisibleRows *visible, Oid relid)
{
	Oid schema = get_rel_namespace(relid);
	bool whole_table = pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK;

	if (!compat_may_use_schema(schema, GetUserId()))
		return;
	if (check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED)
		visible->all |= whole_table || pg_attribute_aclcheck_all(relid, GetUserId(), ACL_SELECT,
																 ACLMASK_ALL) == ACLCHECK_OK;
	else if (whole_table && row_security)
	{
		/* Only a query can apply the policies.  Reading ctid needs SELECT on the whole table. */
		const char *query =
			psprintf("SELECT FROM %s WHERE tableoid OPERATOR(pg_catalog.=) $1 "
					 "AND ctid OPERATOR(pg_catalog.=) $2",
					 quote_qualified_identifier(get_namespace_name(schema), get_rel_name(relid)));

		visible->queries =
			lappend(visible->queries, SPI_prepare(query, 2, (Oid[]){OIDOID, TIDOID}));
	}
}

/* A partition can be read by its own name or through its root, each with its own policies. */
VisibleRows
visible_rows_begin(Relation relation)
{
	VisibleRows visible = {0};

	SPI_connect();
	add_route(&visible, RelationGetRelid(relation));
	if (!visible.all && catalog_partition_root(relation) != RelationGetRelid(relation))
		add_route(&visible, catalog_partition_root(relation));
	return visible;
}

static bool
run_test(void *argument)
{
	PolicyTest *test = argument;
	Datum address[] = {ObjectIdGetDatum(test->row->tts_tableOid),
					   PointerGetDatum(&test->row->tts_tid)};

	if (SPI_execute_snapshot(test->plan, address, NULL, test->snapshot, InvalidSnapshot, true,
							 false, 1) != SPI_OK_SELECT)
		elog(ERROR, "could not apply a table's policies to a row");
	test->found = SPI_processed > 0;
	SPI_freetuptable(SPI_tuptable);
	return false;
}

bool
visible_rows_include(const VisibleRows *visible, TupleTableSlot *row, Snapshot snapshot)
{
	PolicyTest test = {.row = row, .snapshot = snapshot, .found = visible->all};

	for (int i = 0; !test.found && i < list_length(visible->queries); i++)
	{
		ErrorData *error;

		/* A policy that raises an error for this caller shows it no row. */
		test.plan = list_nth(visible->queries, i);
		error = subtransaction_try(run_test, &test);
		if (error != NULL && subtransaction_was_disturbed(error))
			ReThrowError(error);
		if (error != NULL)
			FreeErrorData(error);
	}
	return test.found;
}

void
visible_rows_end(void)
{
	SPI_finish();
}
