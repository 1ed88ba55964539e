/*
 * row.h
 *	  Some columns of one row of a target, as given by a caller or as stored.
 */
#ifndef IDEMPOTENCY_ROW_H
#define IDEMPOTENCY_ROW_H

#include "upsert/target.h"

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
	Comparer *identifier;
	NullableDatum *id_values; /* in the order of the identifier's parts */
	struct Row *stored;		  /* what the last query found or wrote for it, or NULL */
	List *merged_from;		  /* the given Rows that it stands for, if there were several */
} Row;

/* The value of one of the row's columns. */
static inline NullableDatum *
row_value(const Row *row, int number)
{
	return &row->values[bms_member_index(unconstify(Bitmapset *, row->columns), number)];
}

/* row.c.  A place as messages spell it. */
extern char *place_name(Place place);

/* A row with room for these columns. */
extern Row *row_make(Place place, const Bitmapset *columns);

/* Adds the columns of "other" that the row lacks. */
extern void row_fill(Row *row, const Row *other);

/* The row's values for a Comparer.  A missing one raises 22004, and with "required" a null too. */
extern NullableDatum *row_values_for(const Row *row, const Comparer *comparer, bool required);

/* Says by which columns the row is to be found. */
extern void row_identify(Row *row, Comparer *identifier);

/* Orders two Rows by their identifiers. */
extern int row_compare(const Row *a, const Row *b);

/* Sorts Rows by identifier, and then as they were given. */
extern void rows_sort(List *rows);

/* The columns that any of the Rows has. */
extern Bitmapset *rows_columns(const List *rows);

/* Whether two values are the same, byte for byte. */
extern bool values_identical(const Column *column, const NullableDatum *a, const NullableDatum *b);

/* Whether they are the same in JSON.  That allows 1.0 for 1, but not 'A' for 'a' in citext. */
extern bool values_alike(const Column *column, const NullableDatum *a, const NullableDatum *b);

/* The first column of "row" that is not alike in "other", or NULL. */
extern const Column *row_difference(const Target *target, const Row *row, const Row *other);

/* Some of the row's columns, as a JSON object. */
extern Jsonb *row_as_json(const Target *target, const Row *row, const Bitmapset *columns);

/* The row's identifier, as JSON text of a length fit for a message. */
extern char *row_describe(const Target *target, const Row *row);

/* The same, for one value. */
extern char *row_describe_value(const Row *row, const Column *column);

/* row_input.c.  Raises 22023 unless the value is an object or array.  "shape" is for the hint. */
extern JsonbContainer *json_require(const JsonbValue *value, JsonbIteratorToken begins, Place place,
									const char *shape);

/* Raises 22023 unless the value is an object with at least one member. */
extern JsonbContainer *json_require_members(const JsonbValue *value, Place place);

/* The same, for a required argument. */
extern JsonbContainer *json_arg_object(FunctionCallInfo fcinfo, int n, const char *name);

/* Reads an object as a row, with each value of its column's type. */
extern Row *row_read(const Target *target, JsonbContainer *object, Place place);

/* The same, with another way to turn a member into a value. */
typedef NullableDatum (*ValueReader)(const Target *target, const Column *column,
									 JsonbValue *member);
extern Row *row_read_with(const Target *target, JsonbContainer *object, Place place,
						  ValueReader reader);

/* An object or an array of them, as a List of Row that are identified and include any "within". */
extern List *rows_read(const Target *target, Jsonb *rows, const Row *within, Comparer *identifier);

/* row_fill, which raises 22023 where the two rows disagree. */
extern void row_include(const Target *target, Row *row, const Row *other);

#endif
