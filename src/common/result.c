/*
 * result.c
 *	  Returning the rows of an SQL call.
 *
 * The catalog says how many columns a function has.  One from an older version
 * may declare fewer than the library offers, and gets the first ones.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "common/call.h"

/* A function's row type, as the number under which this backend has registered it. */
typedef struct KnownRowType
{
	Oid function;
	int32 typmod;
} KnownRowType;

/* Deriving a row type from the catalog would cost a third of a replay. */
static KnownRowType known_row_types[128];

static void
forget_row_types(Datum unused, int cache, uint32 hash)
{
	memset(known_row_types, 0, sizeof(known_row_types));
}

void
result_init(void)
{
	CacheRegisterSyscacheCallback(PROCOID, forget_row_types, (Datum) 0);
}

/* The caller releases it. */
static TupleDesc
declared_row_type(FunctionCallInfo fcinfo)
{
	Oid function = fcinfo->flinfo->fn_oid;
	KnownRowType *known = &known_row_types[function % lengthof(known_row_types)];

	if (known->function != function)
	{
		TupleDesc declared;

		if (get_call_result_type(fcinfo, NULL, &declared) != TYPEFUNC_COMPOSITE)
			elog(ERROR, "return type must be a row type");
		*known = (KnownRowType){function, BlessTupleDesc(declared)->tdtypmod};
	}
	return lookup_rowtype_tupdesc(RECORDOID, known->typmod);
}

static HeapTuple
form_result(TupleDesc shape, const NullableDatum *columns, int count)
{
	Datum *values = palloc(count * sizeof(Datum));
	bool *nulls = palloc(count * sizeof(bool));
	HeapTuple tuple;

	if (shape->natts > count)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the idempotency library is older than the extension in this database"),
				errhint("Install the extension's current files, and connect again."));
	for (int i = 0; i < count; i++)
	{
		values[i] = columns[i].value;
		nulls[i] = columns[i].isnull;
	}
	tuple = heap_form_tuple(shape, values, nulls);
	pfree(values);
	pfree(nulls);
	return tuple;
}

Datum
result_row_of(FunctionCallInfo fcinfo, const NullableDatum *columns, int count)
{
	TupleDesc shape = declared_row_type(fcinfo);
	HeapTuple tuple = form_result(shape, columns, count);

	ReleaseTupleDesc(shape);
	return HeapTupleGetDatum(tuple);
}

void
result_set_begin(FunctionCallInfo fcinfo)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	MemoryContext caller;

	if (set == NULL || !IsA(set, ReturnSetInfo) || !(set->allowedModes & SFRM_Materialize) ||
		set->expectedDesc == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("set-valued function called in context that cannot accept a set"));

	caller = MemoryContextSwitchTo(set->econtext->ecxt_per_query_memory);
	set->returnMode = SFRM_Materialize;
	set->setDesc = CreateTupleDescCopy(set->expectedDesc);
	set->setResult =
		tuplestore_begin_heap((set->allowedModes & SFRM_Materialize_Random) != 0, false, work_mem);
	MemoryContextSwitchTo(caller);
}

void
result_set_add_of(FunctionCallInfo fcinfo, const NullableDatum *columns, int count)
{
	const ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	HeapTuple tuple = form_result(set->setDesc, columns, count);

	/* The rows may outlive the stored values that they point to. */
	if (HeapTupleHasExternal(tuple))
		tuple = toast_flatten_tuple(tuple, set->setDesc);
	tuplestore_puttuple(set->setResult, tuple);
	heap_freetuple(tuple);
}

Datum
result_pointer(FunctionCallInfo fcinfo, const void *value)
{
	if (value == NULL)
		PG_RETURN_NULL();
	PG_RETURN_POINTER(PG_DETOAST_DATUM(PointerGetDatum(value)));
}
