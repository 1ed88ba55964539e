/*
 * amount.h
 *	  Exact arithmetic on the columns that can be incremented.
 *
 * An amount is a numeric, whatever the type of its column.
 */
#ifndef IDEMPOTENCY_AMOUNT_H
#define IDEMPOTENCY_AMOUNT_H

#include "utils/numeric.h"

#include "state/target.h"

/* Raises 42804 unless the column holds numbers. */
extern void amount_check_column(const Column *column);

/* A ValueReader for a delta, which raises unless the column could hold it exactly. */
extern NullableDatum amount_read(const Target *target, const Column *column, JsonbValue *member);

extern Datum amount_add(Datum a, Datum b);
extern bool amount_is_zero(Datum amount);

/* A delta as QUERY_ADD takes it. */
extern Oid amount_delta_type(const Column *column);
extern Datum amount_to_delta(const Column *column, Datum amount);

/* The value for a new row: the column's default, or zero, plus the amount. */
extern Datum amount_first_value(const Target *target, const Column *column, Datum amount);

#endif
