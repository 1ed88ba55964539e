/*
 * clock.c
 *	  Spans of time, which saturate at "never" instead of overflowing.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/fmgrprotos.h"
#include "utils/wait_event.h"

#include "common/clock.h"

#define FOREVER_LENGTH (1000.0 * MONTHS_PER_YEAR * DAYS_PER_MONTH * USECS_PER_DAY)
#define LONGEST_NAP_MS 50

double
span_length(const Interval *span)
{
	return ((double) span->month * DAYS_PER_MONTH + span->day) * USECS_PER_DAY +
		   (double) span->time;
}

void
span_require_positive(const Interval *span, const char *name)
{
	if (span_length(span) <= 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must be positive", name),
				errhint("Pass an interval such as '30 seconds' or '7 days'."));
}

void
span_require_not_negative(const Interval *span, const char *name)
{
	if (span_length(span) < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must not be negative", name),
				errhint("Pass '0' or an interval such as '5 seconds'."));
}

TimestampTz
span_after(TimestampTz start, const Interval *span)
{
	double length = span_length(span);

	if (length >= FOREVER_LENGTH || (double) start + 2 * length >= (double) END_TIMESTAMP)
		return NEVER;

	/* Months follow the calendar, unless mixed signs could make that end before the start. */
	if (span->month > 0 && span->day >= 0 && span->time >= 0)
		return DatumGetTimestamp(DirectFunctionCall2(timestamp_pl_interval,
													 TimestampGetDatum(start),
													 PointerGetDatum(span)));
	return start + (int64) length;
}

bool
clock_nap(TimestampTz until, int *round)
{
	TimestampTz now = GetCurrentTimestamp();
	long nap = 1L << *round;

	if (now >= until)
		return false;
	if (nap < LONGEST_NAP_MS)
		(*round)++;
	else
		nap = LONGEST_NAP_MS;
	if (until < TimestampTzPlusMilliseconds(now, nap))
		nap = TimestampDifferenceMilliseconds(now, until);

	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, nap,
					 PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
	return true;
}
