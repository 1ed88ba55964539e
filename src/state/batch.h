/*
 * batch.h
 *	  The steps that all upserts share.  batch.c gives their order, and why.
 */
#ifndef IDEMPOTENCY_BATCH_H
#define IDEMPOTENCY_BATCH_H

#include "state/query.h"

/* A row can be created or deleted under us, so an upsert has this many attempts. */
#define LAST_ATTEMPT 8

/* Sets each Row's "stored" to these columns of the row with its key, or to NULL. */
extern void batch_read(const Target *target, QueryKind kind, const List *rows,
					   const Bitmapset *columns);

/* QUERY_LOCK, or QUERY_SELECT for a caller without the right to update, which locking takes. */
extern QueryKind batch_lock_if_allowed(const Target *target);

/* Reads, without locking, what batch_sort_for_locking needs. */
extern void batch_probe(const Target *target, const List *rows, Key *lock_key);

/* Sorts probed Rows.  Those that are the same stored row compare as equal. */
extern void batch_sort_for_locking(List *rows, Key *lock_key);
extern bool batch_same_stored_row(const Row *a, const Row *b);

/*
 * Inserts Rows that are sorted by key, and sets "stored" to the key and the
 * "returned" columns of those that it created.  The others met a conflict.  The
 * last attempt creates them all or raises.
 */
extern void batch_insert(const Target *target, const List *rows, const Bitmapset *returned,
						 int attempt);

/* Raises the reason why a statement passed over a row.  "verb" is as in "could not update". */
extern void batch_report_skipped(const Target *target, const Row *row, const char *verb);

extern void batch_report_several(const Target *target, const Row *row);

#endif
