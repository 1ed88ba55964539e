/*
 * stats.c
 *	  The rows of the view "counters".
 */
#include "postgres.h"

#include "common/call.h"
#include "common/counters.h"
#include "store/store.h"

SQL_ENTRY_POINT(idempotency_counters);

Datum
idempotency_counters(PG_FUNCTION_ARGS)
{
	store_refuse_confined("read idempotency counters", false);
	counters_report(fcinfo);
	return (Datum) 0;
}
