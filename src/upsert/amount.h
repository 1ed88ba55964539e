/*
 * amount.h
 *	  Exact arithmetic on the columns that can be incremented.
 *
 * An amount is a numeric, whatever the type of its column.
 */
#ifndef IDEMPOTENCY_AMOUNT_H
#define IDEMPOTENCY_AMOUNT_H

#include "utils/numeric.h"

#include "upsert/target.h"

/* Raises 42804 unless the column holds numbers. */
extern void amount_check_column(const Column *column);

/* A ValueReader for a delta, which raises unless the column could hold it exactly. */
extern NullableDatum amount_read(const Target *target, const Column *column, JsonbValue *member);

/* The exact sum. */
extern Datum amount_add(Datum a, Datum b);

/* Whether adding it changes nothing. */
extern bool amount_is_zero(Datum amount);

/* The type in which QUERY_ADD takes a delta for this column. */
extern Oid amount_delta_type(const Column *column);

/* An amount as a value of that type. */
extern Datum amount_to_delta(const Column *column, Datum amount);

/* The value for a new row: the column's default, or zero, plus the amount. */
extern Datum amount_first_value(const Target *target, const Column *column, Datum amount);

#endif
