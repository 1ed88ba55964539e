/*
 * prepared.c
 *	  A bounded cache of the plans of callers' statements.
 *
 * The caller passed text and did not ask for a plan to be kept, so a kept one
 * must mean what the text would mean now.  The server's plan cache is not
 * enough for that: it keeps the old parameter types when it plans again, it
 * misses a new table or function that hides an old one, and it freezes
 * literals such as 'now'.  So a plan is made anew whenever it is in doubt.
 *
 * A running plan is out of the cache, so a nested call cannot evict it.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_expr.h"
#include "parser/parser.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/bytea.h"
#include "utils/float.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/syscache.h"

#include "exec/exec.h"
#include "exec/prepared.h"

#define MAX_CACHED_PLANS 128
#define MAX_CACHED_SOURCE_BYTES 32768

/* The most recently used comes first. */
static dlist_head cache = DLIST_STATIC_INIT(cache);
static int cache_size = 0;

/* Rises whenever a name may have come to mean something else, or to be out of reach. */
static uint64 catalog_version = 0;

static void
note_catalog_change(Datum arg, int cache_id, uint32 hash)
{
	catalog_version++;
}

/*
 * The catalogs in which a statement's names are looked up.  Those that the
 * server's plan cache watches in full, such as operators and schemas, need no entry.
 */
static const int watched_catalogs[] = {
	RELNAMENSP,		  TYPEOID,	   PROCOID, ENUMOID,		COLLOID,
	CASTSOURCETARGET, TSCONFIGOID, AUTHOID, AUTHMEMROLEMEM,
};

static void
watch_catalog(void)
{
	static bool watching = false;

	for (size_t i = 0; !watching && i < lengthof(watched_catalogs); i++)
		CacheRegisterSyscacheCallback(watched_catalogs[i], note_catalog_change, (Datum) 0);
	watching = true;
}

/* The settings that change how a statement is read or its constants folded, as one value. */
static int
parser_settings(void)
{
	return extra_float_digits * 64 + (bytea_output << 5 | IntervalStyle << 3 |
									  standard_conforming_strings << 2 | Array_nulls << 1 |
									  Transform_null_equals);
}

static uint32
hash_source(const char *source, Size length)
{
	return hash_bytes((const unsigned char *) source, (int) length);
}

static void
discard(Prepared *prepared)
{
	SPI_freeplan(prepared->plan);
	MemoryContextDelete(prepared->context);
}

static Prepared *
unlink_from_cache(dlist_node *link)
{
	dlist_delete(link);
	cache_size--;
	return dlist_container(Prepared, link, link);
}

static Prepared *
find_in_cache(const char *source, Size length)
{
	uint32 hash = hash_source(source, length);
	dlist_iter iter;

	dlist_foreach (iter, &cache)
	{
		Prepared *prepared = dlist_container(Prepared, link, iter.cur);

		/* The right to use a schema is checked only when a name is looked up. */
		if (prepared->hash == hash && prepared->length == length && prepared->user == GetUserId() &&
			memcmp(prepared->source, source, length) == 0)
			return prepared;
	}
	return NULL;
}

static bool
still_holds(const Prepared *prepared)
{
	CachedPlanSource *source = linitial(SPI_plan_get_plan_sources(prepared->plan));

	return source->is_valid && compat_search_path_is_current(source->search_path) &&
		   prepared->catalog_version == catalog_version &&
		   prepared->parser_settings == parser_settings();
}

/*
 * Takes the locks that running the plan would take.  That would be too late: DDL that we
 * wait for can change the parameters' types, and they are converted before the plan runs.
 */
static void
wait_for_ddl(const Prepared *prepared)
{
	ListCell *relation;
	ListCell *mode;

	forboth (relation, prepared->relations, mode, prepared->lock_modes)
		LockRelationOid(lfirst_oid(relation), lfirst_int(mode));
}

Prepared *
prepared_borrow(const text *statement)
{
	Size length = VARSIZE_ANY_EXHDR(statement);
	Prepared *prepared;
	bool usable;

	if (length > MAX_CACHED_SOURCE_BYTES)
		return NULL;
	prepared = find_in_cache(VARDATA_ANY(statement), length);
	if (prepared == NULL)
		return NULL;

	/* Check before locking too: under another search_path the plan has the wrong tables. */
	AcceptInvalidationMessages();
	usable = still_holds(prepared);
	if (usable)
	{
		wait_for_ddl(prepared);
		usable = still_holds(prepared);
	}

	unlink_from_cache(&prepared->link);
	if (usable)
		return prepared;
	discard(prepared);
	return NULL;
}

void
prepared_return(Prepared *prepared)
{
	/* A plan that cannot be reused was never kept, so SPI_finish frees it. */
	if (!prepared->reusable)
		return;
	dlist_push_head(&cache, &prepared->link);
	if (++cache_size > MAX_CACHED_PLANS)
		discard(unlink_from_cache(dlist_tail_node(&cache)));
}

/* Whether a literal of this type would be read the same again while still_holds is true. */
static bool
literal_keeps_meaning(Oid type)
{
	Oid element = get_element_type(type);
	Oid input;
	Oid input_param;

	if (OidIsValid(element))
		type = getBaseType(element);
	if (type == INTERVALOID || type == REGCLASSOID || type == REGCONFIGOID || type_is_enum(type))
		return true;
	getTypeInputInfo(type, &input, &input_param);
	return func_volatile(input) == PROVOLATILE_IMMUTABLE;
}

/* Notes the locks that a query needs.  Returns true if its plan must not be reused. */
static bool
survey_query(Node *node, void *context)
{
	Prepared *prepared = context;

	if (node == NULL)
		return false;
	if (IsA(node, Const))
		return !((Const *) node)->constisnull &&
			   !literal_keeps_meaning(((Const *) node)->consttype);
	if (IsA(node, RangeTblEntry))
	{
		const RangeTblEntry *entry = (RangeTblEntry *) node;

		if (entry->rtekind == RTE_RELATION)
		{
			prepared->relations = lappend_oid(prepared->relations, entry->relid);
			prepared->lock_modes = lappend_int(prepared->lock_modes, entry->rellockmode);
		}
		return false;
	}
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, survey_query, context, QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, survey_query, context);
}

static void
adopt_param_types(Prepared *prepared, const Oid *types, int count)
{
	prepared->param_count = count;
	prepared->param_types = palloc(count * sizeof(Oid));
	for (int i = 0; i < count; i++)
	{
		if (types[i] == InvalidOid || types[i] == UNKNOWNOID)
			ereport(ERROR, errcode(ERRCODE_INDETERMINATE_DATATYPE),
					errmsg("could not determine data type of parameter $%d", i + 1),
					errhint("Use it in the statement with a cast, as in $%d::text.", i + 1));
		prepared->param_types[i] = types[i];
	}
}

Prepared *
prepared_make(const char *source, RawStmt *raw, int param_count)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "idempotency statement", ALLOCSET_SMALL_SIZES);
	Prepared *prepared = MemoryContextAllocZero(context, sizeof(Prepared));
	MemoryContext caller;
	Oid *types = NULL;
	int count = 0;
	Query *query;

	watch_catalog();
	prepared->context = context;
	prepared->user = GetUserId();
	prepared->catalog_version = catalog_version;
	prepared->parser_settings = parser_settings();
	prepared->length = strlen(source);

	query = compat_analyze_with_open_params(raw, source, &types, &count);
	exec_check_param_count(count, param_count);

	caller = MemoryContextSwitchTo(context);
	adopt_param_types(prepared, types, count);
	prepared->reusable = query->commandType != CMD_UTILITY &&
						 prepared->length <= MAX_CACHED_SOURCE_BYTES &&
						 !survey_query((Node *) query, prepared);
	MemoryContextSwitchTo(caller);

	prepared->plan = SPI_prepare_cursor(source, count, types, CURSOR_OPT_PARALLEL_OK);
	if (prepared->plan == NULL)
		elog(ERROR, "could not prepare statement: %s", SPI_result_code_string(SPI_result));
	if (prepared->reusable)
	{
		prepared->source = MemoryContextStrdup(context, source);
		prepared->hash = hash_source(source, prepared->length);
		if (SPI_keepplan(prepared->plan) != 0)
			elog(ERROR, "SPI_keepplan failed");
		MemoryContextSetParent(context, CacheMemoryContext);
	}
	return prepared;
}
