/*
 * unforked.c
 *	  Attaches a backend to shared memory as one that was not forked does.
 *
 * On Windows and in an EXEC_BACKEND build, every backend runs the libraries'
 * startup hooks again, without the postmaster's list of named locks.
 */
#include "postgres.h"

#include "fmgr.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	NamedLWLockTrancheRequests = 0;
	shmem_startup_hook();
}
