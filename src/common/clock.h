/*
 * clock.h
 *	  Spans of time, which saturate at "never" instead of overflowing.
 */
#ifndef IDEMPOTENCY_CLOCK_H
#define IDEMPOTENCY_CLOCK_H

#include "utils/timestamp.h"

/* Later than any time.  Stored and returned as NULL. */
#define NEVER DT_NOEND

/* These check an interval argument, and raise 22023 with its name. */
extern void span_require_positive(const Interval *span, const char *name);
extern void span_require_not_negative(const Interval *span, const char *name);

/* The length in microseconds, with a month as 30 days, as intervals compare. */
extern double span_length(const Interval *span);

/* A time plus a span, or NEVER for 1000 years or more.  A day is 24 hours in every time zone. */
extern TimestampTz span_after(TimestampTz start, const Interval *span);

/* For a polling loop: sleeps longer each round, and returns false once "until" has passed. */
extern bool clock_nap(TimestampTz until, int *round);

#endif
