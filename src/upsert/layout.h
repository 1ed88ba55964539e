/*
 * layout.h
 *	  What is known of a caller's table: its columns, and the ways to tell its rows apart.
 *
 * A row's identifier is what it is found by, such as the columns of a unique index.  The
 * word "key" is left to idempotency keys.  Sets of columns are Bitmapsets of attribute
 * numbers.  If the target is a view, the columns are the view's, and "the table" is the
 * one that stores its rows.
 */
#ifndef IDEMPOTENCY_LAYOUT_H
#define IDEMPOTENCY_LAYOUT_H

#include "lib/ilist.h"
#include "nodes/execnodes.h"
#include "utils/rel.h"
#include "utils/sortsupport.h"

#include "compat.h"

/* A macro because it declares its variable, as a for loop does. */
#define foreach_column(number, set) \
	for (int number = -1; ((number) = bms_next_member(set, number)) >= 0;)

typedef struct Column
{
	int number;
	const char *name; /* NULL for a dropped column */
	int name_length;
	const char *name_in_table;
	Oid type;
	int32 typmod;
	Oid collation;
	Oid base_type; /* under any domains */
	int32 base_typmod;
	int16 length;
	bool by_value;
	bool not_null;
	bool always_identity;
} Column;

/* An index's expression or predicate.  Each column in it is a Param with that column's number. */
typedef struct Expression
{
	Node *tree; /* NULL if there is none */
	Bitmapset *columns;
	ExprState *state; /* made on first use, and only in a call's own copy */
	ExprContext *context;
} Expression;

typedef struct ComparerPart
{
	const Column *column; /* NULL for an expression */
	Expression expression;
	Oid type; /* under any domains */
	Oid collation;
	Oid equals;
	Oid less;	  /* invalid in an identifier that is only matched */
	Oid at_least; /* these two only in an index that has them */
	Oid at_most;
	SortSupportData order;
} ComparerPart;

/* Values of a row and the operators that compare rows by them: an identifier, or a version. */
typedef struct Comparer
{
	Oid index;					 /* invalid unless a unique index enforces it */
	const struct Layout *layout; /* with an index */
	Bitmapset *columns;
	Expression predicate; /* rows for which it is not true have no identifier */
	const char *flaw;	  /* why its index cannot identify rows, or NULL */
	bool primary;
	bool plain; /* an index on bare columns that checks every row at once */
	bool partial;
	bool deferrable;
	bool nulls_equal;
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
 * What is remembered of a target between calls: facts and plans.  Whatever holds a
 * function's running state is in the Target, since an error or a nested call can
 * leave that state unfit for another use.
 */
typedef struct Layout
{
	dlist_node recent;
	MemoryContext context;
	Oid relid;
	List *relids; /* that one, and those under it down to the table */
	int users;	  /* calls in progress; a trigger can start another */
	bool stale;
	bool names_user_objects; /* types, operators or collations that can be renamed */
	TableName name;
	const char *sql_name;

	int column_count;
	Column *columns;
	List *by_name; /* each Column, in the order of column_name_order */
	Bitmapset *all_columns;
	Bitmapset *computed; /* generated columns, and those that a view works out */

	List *unique;		  /* a Comparer for each unique index, the primary key first */
	List *arbiters;		  /* the table's indexes that ON CONFLICT can use */
	Bitmapset *contested; /* columns in which one row can be in another's way, by those */
	bool has_deferrable_index;
	bool has_rules;	  /* other than the ones that make views */
	bool filtered;	  /* a view shows only some of the table's rows */
	bool has_barrier; /* a view is a security barrier */
	bool distributed; /* by Citus, as a reference table too */

	dlist_head plans; /* see query_plans.c */
	MemoryContextCallback drop_plans;
} Layout;

/* layout.c.  For what view_open_chain returned.  It lasts as long as the current memory context. */
extern Layout *layout_use(const List *chain);

/* A table's name as it is recorded with an idempotency key. */
extern TableName layout_recorded_name(Oid relid);

/* Raises 42P01. */
compat_noreturn extern void layout_report_no_table(Oid relid);

/* The column of that name, or NULL. */
extern const Column *layout_find_column(const Layout *layout, const char *name, int length);

/* view.c.  The relation, then whatever each automatically updatable view is made of, all open. */
extern List *view_open_chain(Relation relation, LOCKMODE lock);

/* The number in the table of a column of the relation at this place in the chain, or 0. */
extern int view_table_column(const List *chain, int level, int number);

/* Whether any view in the chain has a WHERE clause. */
extern bool view_is_filtered(const List *chain);

/* Whether the views show only rows that meet a condition on the table's columns. */
extern bool view_implies(const List *chain, Node *condition);

/* The role whose policies apply to the table, or InvalidOid for the caller. */
extern Oid view_policy_role(const List *chain);

/* What an INSERT gives a column that it leaves out, or NULL. */
extern Node *view_column_default(const List *chain, int number);

/* expression.c.  Turns column n of a tree into Param numbers[n].  False if one of those is 0. */
extern bool expression_make(Expression *expression, Node *tree, const int *numbers);

/* A copy of a tree, with each Param replaced by what "replace" returns for its number. */
extern Node *expression_substitute(Node *tree, Node *(*replace)(int, void *), void *argument);

/* The value of a tree that has no columns, in the current memory context. */
extern NullableDatum expression_constant(Node *tree);

/* indexes.c.  Fills in what the layout says of the table's indexes. */
extern void indexes_load(Layout *layout, const List *chain);

#endif
