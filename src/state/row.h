/*
 * row.h
 *	  Some columns of one row of a target, as given by a caller or as stored.
 */
#ifndef IDEMPOTENCY_ROW_H
#define IDEMPOTENCY_ROW_H

#include "state/target.h"

/* Where a caller gave something: "match", or "row" 3. */
typedef struct Place
{
	const char *noun;
	int position; /* from 1, or 0 for the only one */
} Place;

typedef struct Row
{
	Place place;
	const Bitmapset *columns;
	NullableDatum *values; /* in the order of "columns" */
	Key *key;
	NullableDatum *key_values; /* in the order of the key's parts */
	struct Row *stored;		   /* what the last query found or wrote for it, or NULL */
	List *merged_from;		   /* the given Rows that it stands for, if there were several */
} Row;

static inline NullableDatum *
row_value(const Row *row, int number)
{
	return &row->values[bms_member_index(unconstify(Bitmapset *, row->columns), number)];
}

extern char *place_name(Place place);

/* Raises 22023 unless the value is an object, or an array.  "shape" is for the hint. */
extern JsonbContainer *json_require(const JsonbValue *value, JsonbIteratorToken begins, Place place,
									const char *shape);

/* Argument n as an object with at least one member. */
extern JsonbContainer *json_arg_object(FunctionCallInfo fcinfo, int n, const char *name);
extern JsonbContainer *json_require_members(const JsonbValue *value, Place place);

/* Turns a member into a column's value. */
typedef NullableDatum (*ValueReader)(const Target *target, const Column *column,
									 JsonbValue *member);

extern Row *row_make(Place place, const Bitmapset *columns);
extern Row *row_read(const Target *target, JsonbContainer *object, Place place);
extern Row *row_read_with(const Target *target, JsonbContainer *object, Place place,
						  ValueReader reader);

/* An object or an array of them, as a List of Row with their keys and any "within" filled in. */
extern List *rows_read(const Target *target, Jsonb *rows, const Row *within, Key *key);

/* Adds the columns of "other" that the row lacks. */
extern void row_fill(Row *row, const Row *other);

/* The same, but raises 22023 where the two disagree. */
extern void row_include(const Target *target, Row *row, const Row *other);

/* The values of a key's parts.  With "required", a missing or null one raises 22004. */
extern NullableDatum *row_key_values(const Row *row, const Key *key, bool required);

extern void row_set_key(Row *row, Key *key);

/* The canonical order: by key, and then as given. */
extern int row_compare_keys(const Row *a, const Row *b);
extern void rows_sort(List *rows);

/* The columns that any of them has. */
extern Bitmapset *rows_columns(const List *rows);

/* Identical is byte for byte.  Alike also allows 1.0 for 1, but not 'A' for 'a' in citext. */
extern bool values_identical(const Column *column, const NullableDatum *a, const NullableDatum *b);
extern bool values_alike(const Column *column, const NullableDatum *a, const NullableDatum *b);

/* The first column of "row" that is not alike in "other", or NULL. */
extern const Column *row_difference(const Target *target, const Row *row, const Row *other);

extern void json_push_string(JsonbParseState **builder, JsonbIteratorToken as, const char *string);
extern Jsonb *row_as_json(const Target *target, const Row *row, const Bitmapset *columns);

/* As JSON text of a length fit for a message. */
extern char *row_describe_key(const Target *target, const Row *row);
extern char *row_describe_value(const Row *row, const Column *column);

#endif
