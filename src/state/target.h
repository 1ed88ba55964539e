/*
 * target.h
 *	  A caller's table: its columns, and the keys that identify its rows.
 *
 * Sets of columns are Bitmapsets of attribute numbers.
 */
#ifndef IDEMPOTENCY_TARGET_H
#define IDEMPOTENCY_TARGET_H

#include "lib/ilist.h"
#include "utils/rel.h"
#include "utils/snapshot.h"
#include "utils/sortsupport.h"

#include "common/call.h"
#include "keys/json_datum.h"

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

typedef struct KeyPart
{
	const Column *column;
	Oid collation;
	Oid equals;
	Oid less; /* invalid in a key that is only matched */
	SortSupportData order;
} KeyPart;

/* Columns that are matched or ordered together, and the operators to do it with. */
typedef struct Key
{
	Oid index; /* invalid unless a unique index enforces it */
	Bitmapset *columns;
	const char *flaw; /* why its index cannot identify rows, or NULL */
	bool primary;
	int count;
	KeyPart parts[FLEXIBLE_ARRAY_MEMBER];
} Key;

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
	List *keys; /* of every unique index, the primary key first */
	bool has_deferrable_index;
	bool distributed; /* by Citus, as a reference table too */
	dlist_head plans; /* see query.c */
} Layout;

/* One call's use of a table. */
typedef struct Target
{
	Layout *layout;
	Relation relation;
	Snapshot snapshot;			/* for reads; NULL takes one as any statement does */
	bool holds_triggers;		/* see query_hold_triggers */
	List *keys;					/* copies of the layout's, in which comparing keeps its state */
	JsonConverter **converters; /* by column, each made on first use */
} Target;

/* Connects to SPI: whatever is allocated until target_close is freed there. */
extern Target *target_open(Oid relid, LOCKMODE lock);
extern void target_close(Target *target);

/* As it is recorded with a key. */
extern TableName target_recorded_name(Oid relid);

/* The table at the top of its partition tree, which may be itself. */
extern Oid target_root(Relation relation);

/* Raises 42703, saying in which "place" the name was found.  Without one, returns NULL. */
extern const Column *target_find_column(const Target *target, const char *name, int length,
										const char *place);

/* The Columns that a text[] argument names, or NIL for NULL. */
extern List *target_arg_columns(const Target *target, FunctionCallInfo fcinfo, int n,
								const char *name);

extern JsonConverter *target_converter(const Target *target, const Column *column);

extern char *target_column_names(const Target *target, const Bitmapset *columns);

static inline const Column *
target_column(const Target *target, int number)
{
	return &target->layout->columns[number - 1];
}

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

/* key.c */
extern void keys_load(Layout *layout, Relation relation);
extern List *keys_copy(const List *keys);

/* The unique key on exactly these columns.  The first returns NULL, the second raises 42P10. */
extern Key *key_find(const Target *target, const Bitmapset *columns);
extern Key *key_require(const Target *target, const Bitmapset *columns);

/* From a key_columns argument, which may leave out the columns of "implied". */
extern Key *key_from_arg(const Target *target, FunctionCallInfo fcinfo, int n,
						 const Bitmapset *implied);

/* A unique key on some of these columns, or NULL. */
extern Key *key_within(const Target *target, const Bitmapset *columns);

/* Keys that need no index, and use the operators of their columns' types. */
extern Key *key_for_matching(const Target *target, const Bitmapset *columns);
extern Key *key_for_ordering(const List *columns);

/* For matching on one key, and on the other columns of another. */
extern Key *key_extended(const Key *key, const Key *more);

/* The key in whose order every batch locks existing rows, or NULL. */
extern Key *key_for_locking(const Target *target);

/* NULL comes before every value. */
extern int key_compare(Key *key, const NullableDatum *a, const NullableDatum *b);

#endif
