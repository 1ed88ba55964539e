/*
 * compat.h
 *	  Every difference between PostgreSQL 14 to 18 that the extension meets.
 */
#ifndef IDEMPOTENCY_COMPAT_H
#define IDEMPOTENCY_COMPAT_H

#include "access/genam.h"
#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "parser/analyze.h"
#include "miscadmin.h"
#include "replication/message.h"
#include "utils/acl.h"
#include "utils/datetime.h"
#include "utils/guc.h"

#if PG_VERSION_NUM < 140000
#error "idempotency needs PostgreSQL 14 or later"
#endif

/* The Makefile hides every other symbol, as PGXS itself does since 16. */
#if PG_VERSION_NUM < 160000 && !defined(WIN32)
#undef PGDLLEXPORT
#define PGDLLEXPORT __attribute__((visibility("default")))
#endif

#if PG_VERSION_NUM < 150000
#define MarkGUCPrefixReserved(prefix) EmitWarningsOnPlaceholders(prefix)
#define compat_on_shmem_request(request) request()
#else
static shmem_request_hook_type compat_next_request pg_attribute_unused();
static shmem_request_hook_type compat_own_request pg_attribute_unused();

static inline void
compat_run_requests(void)
{
	if (compat_next_request != NULL)
		compat_next_request();
	compat_own_request();
}

static inline void
compat_on_shmem_request(shmem_request_hook_type request)
{
	compat_own_request = request;
	compat_next_request = shmem_request_hook;
	shmem_request_hook = compat_run_requests;
}
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#define compat_guc_malloc(size) guc_malloc(LOG, size)
#define compat_insert_index_tuples(info, slot, estate) \
	ExecInsertIndexTuples(info, slot, estate, false, false, NULL, NIL, false)
#define compat_insert_summarizing_tuples(info, slot, estate) \
	ExecInsertIndexTuples(info, slot, estate, true, false, NULL, NIL, true)
#define compat_heap_update(...) heap_update(__VA_ARGS__, &(TU_UpdateIndexes){TU_None})
#else
#define compat_guc_malloc(size) malloc(size)
#define compat_insert_index_tuples(info, slot, estate) \
	ExecInsertIndexTuples(info, slot, estate, false, false, NULL, NIL)
#define compat_insert_summarizing_tuples(info, slot, estate) ((void) 0)
#define compat_heap_update(...) heap_update(__VA_ARGS__)
#endif

#if PG_VERSION_NUM >= 150000
#define compat_queue_update_triggers(estate, info, old_tid, slot) \
	ExecARUpdateTriggers(estate, info, NULL, NULL, old_tid, NULL, slot, NIL, NULL, false)
#define compat_queue_delete_triggers(estate, info, old_tid) \
	ExecARDeleteTriggers(estate, info, old_tid, NULL, NULL, false)
#else
#define compat_queue_update_triggers(estate, info, old_tid, slot) \
	ExecARUpdateTriggers(estate, info, old_tid, NULL, slot, NIL, NULL)
#define compat_queue_delete_triggers(estate, info, old_tid) \
	ExecARDeleteTriggers(estate, info, old_tid, NULL, NULL)
#endif

#if PG_VERSION_NUM >= 170000
#define compat_log_message(prefix) LogLogicalMessage(prefix, "", 0, true, false)
#else
#define compat_log_message(prefix) LogLogicalMessage(prefix, "", 0, true)
#endif

#if PG_VERSION_NUM >= 180000
#define compat_index_beginscan(heap, index, snapshot, nkeys) \
	index_beginscan(heap, index, snapshot, NULL, nkeys, 0)
#else
#define compat_index_beginscan(heap, index, snapshot, nkeys) \
	index_beginscan(heap, index, snapshot, nkeys, 0)
#endif

#if PG_VERSION_NUM >= 180000
#define compat_run_to_end(query) ExecutorRun(query, ForwardScanDirection, 0)
#else
#define compat_run_to_end(query) ExecutorRun(query, ForwardScanDirection, 0, true)
#endif

#if PG_VERSION_NUM >= 150000
#define compat_execute_do(statement) ExecuteDoStmt(make_parsestate(NULL), statement, true)
#define compat_analyze_and_rewrite(...) pg_analyze_and_rewrite_withcb(__VA_ARGS__)
#define compat_analyze_with_open_params(raw, source, types, count) \
	parse_analyze_varparams(raw, source, types, count, NULL)
#else
#define compat_execute_do(statement) ExecuteDoStmt(statement, true)
#define compat_analyze_and_rewrite(...) pg_analyze_and_rewrite_params(__VA_ARGS__)
#define compat_analyze_with_open_params(raw, source, types, count) \
	parse_analyze_varparams(raw, source, types, count)
#endif

#if PG_VERSION_NUM >= 150000
#define compat_index_nulls_equal(index) ((index)->rd_index->indnullsnotdistinct)
#define compat_view_runs_as_caller(view) RelationHasSecurityInvoker(view)
#else
#define compat_index_nulls_equal(index) false
#define compat_view_runs_as_caller(view) false
#endif

#if PG_VERSION_NUM >= 170000
#define compat_search_path_is_current(path) SearchPathMatchesCurrentEnvironment(path)
#else
#define compat_search_path_is_current(path) OverrideSearchPathMatchesCurrent(path)
#endif

#if PG_VERSION_NUM >= 160000
#define compat_may_use_schema(schema, role) \
	(object_aclcheck(NamespaceRelationId, schema, role, ACL_USAGE) == ACLCHECK_OK)
#else
#define compat_may_use_schema(schema, role) \
	(pg_namespace_aclcheck(schema, role, ACL_USAGE) == ACLCHECK_OK)
#endif

#if PG_VERSION_NUM >= 160000
#define compat_may_execute(function, role) \
	(object_aclcheck(ProcedureRelationId, function, role, ACL_EXECUTE) == ACLCHECK_OK)
#else
#define compat_may_execute(function, role) \
	(pg_proc_aclcheck(function, role, ACL_EXECUTE) == ACLCHECK_OK)
#endif

#if PG_VERSION_NUM >= 180000
#define compat_noreturn pg_noreturn
#else
#define compat_noreturn pg_attribute_noreturn()
#endif

/* What RETURNING may hold that differs from row to row, apart from columns. */
#if PG_VERSION_NUM >= 180000
#define compat_depends_on_returned_row(node) \
	(IsA(node, MergeSupportFunc) || IsA(node, ReturningExpr))
#elif PG_VERSION_NUM >= 170000
#define compat_depends_on_returned_row(node) IsA(node, MergeSupportFunc)
#else
#define compat_depends_on_returned_row(node) false
#endif

#if PG_VERSION_NUM >= 170000
#define compat_lock_held(tag, mode) LockHeldByMe(tag, mode, false)
#else
#define compat_lock_held(tag, mode) LockHeldByMe(tag, mode)
#endif

#if PG_VERSION_NUM >= 170000
#define compat_process_of(vxid) ProcNumberGetProc((vxid).procNumber)
#else
#define compat_process_of(vxid) BackendIdGetProc((vxid).backendId)
#endif

/* What has the requiredPerms and checkAsUser of a range table entry, or NULL. */
#if PG_VERSION_NUM >= 160000
typedef RTEPermissionInfo CompatPermissions;
#define compat_permissions(query, rte) \
	((rte)->perminfoindex != 0 ? getRTEPermissionInfo((query)->rteperminfos, rte) : NULL)
#else
typedef RangeTblEntry CompatPermissions;
#define compat_permissions(query, rte) (rte)
#endif

/* Decodes the fields that ParseDateTime found, or else the input as ISO 8601. */
static inline bool
compat_decode_interval(char *input, char **fields, int *types, int count, Interval *span)
{
	int kind;

#if PG_VERSION_NUM >= 150000
	struct pg_itm_in parts = {0};

	if ((count == 0 ||
		 DecodeInterval(fields, types, count, INTERVAL_FULL_RANGE, &kind, &parts) != 0) &&
		DecodeISO8601Interval(input, &kind, &parts) != 0)
		return false;
#if PG_VERSION_NUM >= 170000
	if (kind == DTK_LATE)
	{
		INTERVAL_NOEND(span);
		return true;
	}
#endif
	return kind == DTK_DELTA && itmin2interval(&parts, span) == 0;
#else
	struct pg_tm parts = {0};
	fsec_t fraction = 0;

	return ((count > 0 && DecodeInterval(fields, types, count, INTERVAL_FULL_RANGE, &kind, &parts,
										 &fraction) == 0) ||
			DecodeISO8601Interval(input, &kind, &parts, &fraction) == 0) &&
		   kind == DTK_DELTA && tm2interval(&parts, fraction, span) == 0;
#endif
}

#endif
