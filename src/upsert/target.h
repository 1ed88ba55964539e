/*
 * target.h
 *	  One call's use of a caller's table.
 */
#ifndef IDEMPOTENCY_TARGET_H
#define IDEMPOTENCY_TARGET_H

#include "utils/snapshot.h"

#include "exec/exec.h"
#include "upsert/layout.h"

typedef struct Target
{
	Layout *layout;
	Relation relation;
	Relation table;				/* the same, unless that is an automatically updatable view */
	List *chain;				/* from the one to the other */
	Snapshot snapshot;			/* for reads; NULL takes one as any statement does */
	bool postpones_triggers;	/* see query_begin_statement */
	List *unique;				/* copies of the layout's, since they keep running state */
	JsonConverter **converters; /* by column, each made on first use */
} Target;

/* target.c.  Locks and opens a table.  Whatever is allocated until target_close is freed there. */
extern Target *target_open(Oid relid, LOCKMODE lock);

/* Closes the table, and keeps its lock. */
extern void target_close(Target *target);

/*
 * A copy that reads with one snapshot until target_thaw.  It sees all that this
 * transaction has done, or with "command" only what it did before that.
 */
extern Target *target_freeze(const Target *target, Snapshot snapshot, const CommandId *command);
extern void target_thaw(Target *frozen);

/* The column of that name, or 42703 that says in which "place" it stood. */
extern const Column *target_require_column(const Target *target, const char *name, int length,
										   const char *place);

/* The Columns that a text[] argument names, or NIL for NULL. */
extern List *target_arg_columns(const Target *target, FunctionCallInfo fcinfo, int n,
								const char *name);

/* The numbers of a List of Column. */
extern Bitmapset *columns_as_set(const List *columns);

/* What reads a column's values from JSON or text, for this call. */
extern JsonConverter *target_converter(const Target *target, const Column *column);

/* Quoted names with commas between them, for messages. */
extern char *target_column_names(const Target *target, const Bitmapset *columns);

/* Whether the caller may select all of these columns. */
extern bool target_may_read(const Target *target, const Bitmapset *columns);

/* The column with this attribute number. */
static inline const Column *
target_column(const Target *target, int number)
{
	return &target->layout->columns[number - 1];
}

/* What an INSERT gives a column that it leaves out, or NULL.  A computed column has none. */
static inline Node *
target_column_default(const Target *target, const Column *column)
{
	return bms_is_member(column->number, target->layout->computed)
			   ? NULL
			   : view_column_default(target->chain, column->number);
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
	return target->table->rd_rel->relkind == RELKIND_RELATION &&
		   target->table->rd_rel->relhassubclass;
}

/* comparer.c.  A Comparer with room for this many parts, and none yet. */
extern Comparer *comparer_make(int parts);

/* Copies of some Comparers, in the current memory context. */
extern List *comparers_copy(const List *comparers);

/* Matches some columns with their types' equality operators, which needs no index. */
extern Comparer *comparer_for_equality(const Target *target, const Bitmapset *columns);

/* Orders rows by a List of Column, the most significant first. */
extern Comparer *comparer_for_versions(const List *columns);

/* Compares two rows' values for its parts.  NULL comes before every value. */
extern int comparer_compare(Comparer *comparer, const NullableDatum *a, const NullableDatum *b);

/* The same for one part. */
extern int comparer_compare_part(Comparer *comparer, int n, const NullableDatum *a,
								 const NullableDatum *b);

/* identifier.c.  The plain unique index on exactly these columns, or NULL. */
extern Comparer *identifier_plain(const Target *target, const Bitmapset *columns);

/* The same, or else the equality of the columns' types. */
extern Comparer *identifier_by_value(const Target *target, const Bitmapset *columns);

/* The plain one, or else the one unique index of any kind over them, or 42P10. */
extern Comparer *identifier_require(const Target *target, const Bitmapset *columns);

/* The unique index that key_columns names.  That may leave out the columns of "implied". */
extern Comparer *identifier_from_arg(const Target *target, FunctionCallInfo fcinfo, int n,
									 const Bitmapset *implied);

/* The unique index in whose order every call locks existing rows, or NULL. */
extern Comparer *identifier_for_locking(const Target *target);

#endif
