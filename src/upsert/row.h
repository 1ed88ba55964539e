/*
 * row.h
 *	  Some columns of one row of a target, as given by a caller or as stored.
 */
#ifndef IDEMPOTENCY_ROW_H
#define IDEMPOTENCY_ROW_H

#include "port/pg_bitutils.h"
#include "utils/numeric.h"

#include "upsert/target.h"

/* Where a caller gave something: "match", or "row" 3. */
typedef struct Place
{
	const char *noun;
	int64 ordinal;	   /* from 1, or 0 for the only one */
	Numeric in_stream; /* an event's position in its stream, or NULL */
} Place;

typedef struct Row
{
	Place place;
	const Bitmapset *columns;
	NullableDatum *values;	  /* in the order of "columns" */
	const int16 *word_starts; /* the first value for each word of "columns", but the first word */
	Comparer *identifier;
	NullableDatum *id_values; /* in the order of the identifier's parts */
	struct Row *stored;		  /* what the last query found or wrote for it, or NULL */
	bool created;			  /* by insert_rows */
	List *merged_from;		  /* the given Rows that it stands for, if there were several */
} Row;

/* The value of one of the row's columns. */
static inline NullableDatum *
row_value(const Row *row, int number)
{
	int word = number / BITS_PER_BITMAPWORD;
	bitmapword below = ((bitmapword) 1 << (number % BITS_PER_BITMAPWORD)) - 1;

	/* bms_member_index would count from the start, which is slow in a wide table. */
	Assert(bms_is_member(number, row->columns));
	return &row->values[(word > 0 ? row->word_starts[word - 1] : 0) +
						pg_popcount64(row->columns->words[word] & below)];
}

/* Orders two places as they were given. */
static inline int
places_compare(Place a, Place b)
{
	return (a.ordinal > b.ordinal) - (a.ordinal < b.ordinal);
}

/* row.c.  A place as messages spell it. */
extern char *place_name(Place place);

/*
 * Makes errors name a Place that is one of several, unless the caller has just named one.
 * To end that, set error_context_stack to context->previous.
 */
extern void place_begin_context(ErrorContextCallback *context, Place *place);

/* A row with room for these columns. */
extern Row *row_make(Place place, const Bitmapset *columns);

/* A copy of some of its columns, the identifier's among them, that shares no memory with it. */
extern Row *row_copy(const Target *target, const Row *row, const Bitmapset *columns);

/* Adds those of these columns of "other" that the row lacks. */
extern void row_fill(Row *row, const Row *other, const Bitmapset *columns);

/* Raises 22004 if the row lacks a column, or has a null there that is not allowed. */
extern void row_require_column(const Row *row, const Column *column, bool nulls_allowed);

/* The row's values for a Comparer.  A missing column raises 22004. */
extern NullableDatum *row_values_for(const Row *row, Comparer *comparer);

/* The same, and 22004 for a null, unless nulls are equal. */
extern NullableDatum *row_require_values(const Row *row, Comparer *comparer);

/* Says by what a given row is to be found. */
extern void row_identify(Row *row, Comparer *identifier);

/* The same for a stored row, whose identifier may have nulls. */
extern void row_identify_stored(Row *row, Comparer *identifier);

/* Whether a row that has the columns of an index's predicate belongs in that index. */
extern bool row_is_indexed(const Row *row, Comparer *identifier);

/* Orders two Rows by their identifiers. */
extern int row_compare(const Row *a, const Row *b);

/* Sorts Rows by identifier, and then as they were given. */
extern void rows_sort(List *rows);

/* The columns that any of the Rows has. */
extern Bitmapset *rows_columns(const List *rows);

/* The first column of "row" that is not "ignored" and not alike in "other", or NULL. */
extern const Column *row_difference(const Target *target, const Row *row, const Row *other,
									const Bitmapset *ignored);

/* Some of the row's columns, as a JSON object. */
extern Jsonb *row_as_json(const Target *target, const Row *row, const Bitmapset *columns);

/* The row's identifier, as JSON text of a length fit for a message. */
extern char *row_describe(const Target *target, const Row *row);

/* The same, for one value. */
extern char *row_describe_value(const Row *row, const Column *column);

/* value.c.  Whether two values are the same, byte for byte. */
extern bool values_identical(const Column *column, const NullableDatum *a, const NullableDatum *b);

/* Whether to_jsonb writes them the same, so that a caller who sends JSON cannot mean a change. */
extern bool values_spelt_alike(const Column *column, const NullableDatum *given,
							   const NullableDatum *stored);

/* Whether they are equal as JSON.  That allows 1.0 for 1, but not 'A' for 'a' in citext. */
extern bool values_alike(const Column *column, const NullableDatum *a, const NullableDatum *b);

/* As to_jsonb writes it. */
extern Jsonb *value_as_json(const Column *column, const NullableDatum *value);

/* expression.c.  Its value for a row.  Its running state goes in "context". */
extern NullableDatum expression_evaluate(Expression *expression, MemoryContext context,
										 const Row *row);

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

/*
 * In PG_CATCH, rethrows a failed conversion with the column and the row in its message.  The
 * row is named by its identifier if it has one.  "context" is the one before PG_TRY.
 */
extern void row_rethrow_naming(const Target *target, const Row *row, const Column *column,
							   MemoryContext context);

/* row_fill, which raises 22023 where the two rows disagree. */
extern void row_include(const Target *target, Row *row, const Row *other);

#endif
