/*
 * spool.h
 *	  Any number of Rows, read back a chunk at a time.
 *
 * Rows that came in one JSON value are in memory anyway, so their spool is a List, and is
 * one chunk.  Rows from a query all have the same columns.  Their spool keeps copies, and
 * goes to disk beyond work_mem.  A copy has a Row's values, place and identifier, and no more.
 */
#ifndef IDEMPOTENCY_SPOOL_H
#define IDEMPOTENCY_SPOOL_H

#include "upsert/row.h"

typedef struct Spool Spool;

/*
 * Each chunk is a List of Row.  It lasts for one round, and so does whatever the round
 * allocates.  The loop switches memory contexts, so only an error may leave it early.
 */
#define foreach_chunk(rows, spool) \
	for (List * (rows) = spool_begin(spool); (rows) != NIL; (rows) = spool_continue(spool))

/* These Rows, in this order. */
extern Spool *spool_of_list(List *rows);

/*
 * An empty spool that keeps copies.  With an "order", rows come back sorted by it and then
 * by their places, and can be read only once.  Otherwise they come back as they were added.
 */
extern Spool *spool_for_copies(const Target *target, Comparer *identifier, const Bitmapset *columns,
							   const char *noun, Comparer *order);

/* An empty spool of the same kind, for Rows with the same columns or else with these. */
extern Spool *spool_like(const Spool *other, const Bitmapset *columns, Comparer *order);

/* Whether a Row may be freed once it has been added. */
extern bool spool_keeps_copies(const Spool *spool);

/* Adds a Row, before any is read.  "sort_values" are for the parts of the spool's order. */
extern void spool_add(Spool *spool, Row *row, const NullableDatum *sort_values);

/* How many Rows were added. */
extern int64 spool_count(const Spool *spool);

/* The first Row, for a message, or NULL. */
extern Row *spool_first(Spool *spool);

/* Starts again from the first Row. */
extern void spool_rewind(Spool *spool);

/* The next chunk, or NIL.  It lasts until the next is read. */
extern List *spool_read(Spool *spool);

/* For foreach_chunk. */
extern List *spool_begin(Spool *spool);
extern List *spool_continue(Spool *spool);

/* Frees its memory and its files. */
extern void spool_end(Spool *spool);

#endif
