/*
 * settings.c
 *	  The idempotency.* settings.
 */
#include "postgres.h"

#include "utils/bytea.h"
#include "utils/datetime.h"
#include "utils/float.h"
#include "utils/guc.h"

#include "common/clock.h"
#include "common/settings.h"
#include "compat.h"

/* A stored value and its row must fit in one allocation, with room to spare. */
#define LARGEST_RESULT (256 * 1024 * 1024)

Interval setting_ttl;
Interval setting_purge_interval;
int setting_max_result_size = 16 * 1024 * 1024;
bool setting_require_committed_lease = true;
bool setting_force_spi = false;

static char *ttl_text;
static char *purge_interval_text;

/* interval_in would throw, which the postmaster cannot survive while it reloads its settings. */
static bool
parse_span(char *input, Interval *span)
{
	char buffer[256];
	char *fields[MAXDATEFIELDS];
	int types[MAXDATEFIELDS];
	int count;

	if (ParseDateTime(input, buffer, sizeof(buffer), fields, types, MAXDATEFIELDS, &count) != 0)
		count = 0;
	return compat_decode_interval(input, fields, types, count, span);
}

static bool
check_span(char *input, void **extra, double shortest, const char *requirement)
{
	Interval span;

	if (!parse_span(input, &span) || span_length(&span) < shortest)
	{
		GUC_check_errdetail("It must be %s.", requirement);
		return false;
	}
	*extra = compat_guc_malloc(sizeof(Interval));
	if (*extra == NULL)
		return false;
	*(Interval *) *extra = span;
	return true;
}

static bool
check_ttl(char **value, void **extra, GucSource source)
{
	return check_span(*value, extra, 1, "a positive interval, such as '7 days'");
}

static void
assign_ttl(const char *value, void *extra)
{
	setting_ttl = *(Interval *) extra;
}

static bool
check_purge_interval(char **value, void **extra, GucSource source)
{
	return check_span(*value, extra, USECS_PER_SEC, "an interval of at least 1s, such as '5min'");
}

static void
assign_purge_interval(const char *value, void *extra)
{
	setting_purge_interval = *(Interval *) extra;
}

void
settings_init(void)
{
	DefineCustomStringVariable("idempotency.ttl", "How long a finished key is remembered.",
							   "Used by calls that pass no ttl. 1000 years or more means forever.",
							   &ttl_text, "7 days", PGC_USERSET, 0, check_ttl, assign_ttl, NULL);
	DefineCustomStringVariable("idempotency.purge_interval",
							   "How often the background worker purges expired keys.",
							   "The worker runs when the library is in shared_preload_libraries.",
							   &purge_interval_text, "5min", PGC_SIGHUP, 0, check_purge_interval,
							   assign_purge_interval, NULL);
	DefineCustomIntVariable("idempotency.max_result_size",
							"The largest outcome that a key may store.", NULL,
							&setting_max_result_size, setting_max_result_size, 1, LARGEST_RESULT,
							PGC_USERSET, GUC_UNIT_BYTE, NULL, NULL, NULL);
	DefineCustomBoolVariable("idempotency.require_committed_lease",
							 "Refuses to finish a lease in the transaction that took it.",
							 "Turn it off only in test suites that never commit.",
							 &setting_require_committed_lease, true, PGC_USERSET, 0, NULL, NULL,
							 NULL);

	/* The two forms lock differently, so all sessions of a server must use the same one. */
	DefineCustomBoolVariable("idempotency.force_spi",
							 "Reaches the key table through SQL, as when it is distributed.",
							 "For testing. Every session must have the same value.",
							 &setting_force_spi, false, PGC_SUSET, GUC_NOT_IN_SAMPLE, NULL, NULL,
							 NULL);
	MarkGUCPrefixReserved("idempotency");
}

void
settings_override(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
							 false);
}

bool
settings_formats_are_usual(void)
{
	return DateStyle == USE_ISO_DATES && IntervalStyle == INTSTYLE_POSTGRES &&
		   extra_float_digits >= 1 && bytea_output == BYTEA_OUTPUT_HEX;
}

void
settings_override_formats(void)
{
	if (settings_formats_are_usual())
		return;
	settings_override("bytea_output", "hex");
	settings_override("datestyle", "ISO");
	settings_override("extra_float_digits", "1");
	settings_override("intervalstyle", "postgres");
}
