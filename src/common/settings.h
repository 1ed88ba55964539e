/*
 * settings.h
 *	  The idempotency.* settings.
 */
#ifndef IDEMPOTENCY_SETTINGS_H
#define IDEMPOTENCY_SETTINGS_H

#include "datatype/timestamp.h"

extern Interval setting_ttl;
extern Interval setting_purge_interval;
extern int setting_max_result_size;
extern bool setting_require_committed_lease;
extern bool setting_force_spi;

/* Defines the settings, once for each process. */
extern void settings_init(void);

/* Overrides any setting until the level from NewGUCNestLevel ends, or an error. */
extern void settings_override(const char *name, const char *value);

/*
 * The usual formats are the server's defaults.  A value printed in them loses no
 * digits, and reads back the same under any settings.
 */
extern bool settings_formats_are_usual(void);
extern void settings_override_formats(void);

#endif
