/*
 * module.c
 *	  Loading the library.
 */
#include "postgres.h"

#include "fmgr.h"

#include "admin/purge.h"
#include "common/call.h"
#include "common/counters.h"
#include "common/settings.h"
#include "keys/held.h"
#include "store/store.h"
#include "work/lane.h"
#include "work/work.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	settings_init();
	result_init();
	counters_init();
	store_init();
	held_init();
	fence_init();
	lane_init();
	worker_init();
}
