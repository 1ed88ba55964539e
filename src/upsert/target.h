/*
 * target.h
 *	  A caller's table: its columns, and the ways to tell its rows apart.
 *
 * A row's identifier is the columns by which it is found, such as those of a unique
 * index.  The word "key" is left to idempotency keys.  Sets of columns are Bitmapsets
 * of attribute numbers.
 */
#ifndef IDEMPOTENCY_TARGET_H
#define IDEMPOTENCY_TARGET_H

#include "lib/ilist.h"
#include "utils/rel.h"
#include "utils/snapshot.h"
#include "utils/sortsupport.h"

#include "exec/exec.h"

/* A macro because it declares its variable, as a for loop does. */
#define foreach_column(number, set) \
	for (int number = -1; ((number) = bms_next_member(set, number)) >= 0;)

typedef struct Column
{
	int number;
	const char *name; /* NULL for a dropped column */
	int name_length;
	Oid type;
	int32 typmod;
	Oid collation;
	Oid base_type; /* under any domains */
	int32 base_typmod;
	int16 length;
	bool by_value;
	bool not_null;
	bool generated;
	bool always_identity;
} Column;

typedef struct ComparerPart
{
	const Column *column;
	Oid collation;
	Oid equals;
	Oid less; /* invalid in an identifier that is only matched */
	SortSupportData order;
} ComparerPart;

/* Columns and the operators that compare rows by them: an identifier, or a version. */
typedef struct Comparer
{
	Oid index; /* invalid unless a unique index enforces it */
	Bitmapset *columns;
	const char *flaw; /* why its index cannot identify rows, or NULL */
	bool primary;
	int count;
	ComparerPart parts[FLEXIBLE_ARRAY_MEMBER];
} Comparer;

/* Unquoted, because what needs quotes depends on a setting and on the server's version. */
typedef struct TableName
{
	const char *schema;
	const char *table;
} TableName;

/*
 * What is remembered of a table between calls: facts and plans.  Whatever holds a
 * function's running state is in the Target, since an error or a nested call can
 * leave that state unfit for another use.
 */
typedef struct Layout
{
	dlist_node recent;
	MemoryContext context;
	Oid relid;
	int users; /* calls in progress; a trigger can start another */
	bool stale;
	bool names_user_objects; /* types, operators or collations that can be renamed */
	TableName name;
	const char *sql_name;
	int column_count;
	Column *columns;
	Bitmapset *all_columns;
	List *unique; /* a Comparer for each unique index, the primary key first */
	bool has_deferrable_index;
	bool distributed; /* by Citus, as a reference table too */
	dlist_head plans; /* see query.c */
	MemoryContextCallback drop_plans;
} Layout;

/* One call's use of a table. */
typedef struct Target
{
	Layout *layout;
	Relation relation;
	Snapshot snapshot;		 /* for reads; NULL takes one as any statement does */
	bool postpones_triggers; /* see query_postpone_triggers */
	List *unique;			 /* copies of the layout's, since each keeps its SortSupport's state */
	JsonConverter **converters; /* by column, each made on first use */
} Target;

/* target.c.  Locks and opens a table.  Whatever is allocated until target_close is freed there. */
extern Target *target_open(Oid relid, LOCKMODE lock);

/* Closes the table, and keeps its lock. */
extern void target_close(Target *target);

/* A table's name as it is recorded with an idempotency key. */
extern TableName target_recorded_name(Oid relid);

/* The column of that name, or 42703 that says in which "place" it stood.  Without one, NULL. */
extern const Column *target_find_column(const Target *target, const char *name, int length,
										const char *place);

/* The Columns that a text[] argument names, or NIL for NULL. */
extern List *target_arg_columns(const Target *target, FunctionCallInfo fcinfo, int n,
								const char *name);

/* What reads a column's values from JSON, for this call. */
extern JsonConverter *target_converter(const Target *target, const Column *column);

/* Quoted names with commas between them, for messages. */
extern char *target_column_names(const Target *target, const Bitmapset *columns);

/* The column with this attribute number. */
static inline const Column *
target_column(const Target *target, int number)
{
	return &target->layout->columns[number - 1];
}

/* The table's name, for messages. */
static inline const char *
target_name(const Target *target)
{
	return RelationGetRelationName(target->relation);
}

/* Whether other tables inherit from it.  Its unique indexes do not cover those. */
static inline bool
target_has_heirs(const Target *target)
{
	return target->relation->rd_rel->relkind == RELKIND_RELATION &&
		   target->relation->rd_rel->relhassubclass;
}

/* comparer.c.  Fills in layout->unique. */
extern void comparers_load(Layout *layout, Relation relation);

/* Copies of some Comparers, in the current memory context. */
extern List *comparers_copy(const List *comparers);

/* Matches some columns with their types' equality operators, which needs no index. */
extern Comparer *comparer_for_equality(const Target *target, const Bitmapset *columns);

/* Orders rows by a List of Column, the most significant first. */
extern Comparer *comparer_for_versions(const List *columns);

/* Matches as one Comparer does, and on the other columns of another. */
extern Comparer *comparer_extended(const Comparer *comparer, const Comparer *more);

/* Compares two rows' values for its parts.  NULL comes before every value. */
extern int comparer_compare(Comparer *comparer, const NullableDatum *a, const NullableDatum *b);

/* identifier.c.  The unique index on exactly these columns, or NULL. */
extern Comparer *identifier_find(const Target *target, const Bitmapset *columns);

/* The same, or 42P10. */
extern Comparer *identifier_require(const Target *target, const Bitmapset *columns);

/* The unique index that key_columns names.  That may leave out the columns of "implied". */
extern Comparer *identifier_from_arg(const Target *target, FunctionCallInfo fcinfo, int n,
									 const Bitmapset *implied);

/* A unique index on some of these columns, or NULL. */
extern Comparer *identifier_within(const Target *target, const Bitmapset *columns);

/* The unique index in whose order every call locks existing rows, or NULL. */
extern Comparer *identifier_for_locking(const Target *target);

#endif
