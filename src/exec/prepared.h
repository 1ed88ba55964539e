/*
 * prepared.h
 *	  The plans of callers' statements.  Private to run.c.
 *
 * All of it must be called while connected to SPI.
 */
#ifndef IDEMPOTENCY_PREPARED_H
#define IDEMPOTENCY_PREPARED_H

#include "executor/spi.h"
#include "lib/ilist.h"

typedef struct Prepared
{
	SPIPlanPtr plan;
	int param_count;
	Oid *param_types;

	/* Private to prepared.c. */
	MemoryContext context;
	dlist_node link;
	bool reusable;
	char *source;
	Size length;
	uint32 hash;
	Oid user;
	List *relations;
	List *lock_modes;
	uint64 catalog_version;
	int parser_settings;
} Prepared;

/* Takes a statement's plan out of the cache, or returns NULL if it has none that is still right. */
extern Prepared *prepared_borrow(const text *statement);

/* Plans a statement, and infers its parameters' types as PREPARE does.  Scribbles on "raw". */
extern Prepared *prepared_make(const char *source, RawStmt *raw, int param_count);

/* Caches a plan that can be reused.  Call it after either of those, even after an error. */
extern void prepared_return(Prepared *prepared);

#endif
