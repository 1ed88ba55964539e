/*
 * bulk.h
 *	  The three phases that all upserts share.  bulk.c gives their order, and why.
 */
#ifndef IDEMPOTENCY_BULK_H
#define IDEMPOTENCY_BULK_H

#include "upsert/query.h"

/* A row can be created or deleted under us, so an upsert has this many attempts. */
#define LAST_ATTEMPT 8

/* Sets each Row's "stored" to these columns of the row with its identifier, or to NULL. */
extern void bulk_read(const Target *target, QueryKind kind, const List *rows,
					  const Bitmapset *columns);

/* QUERY_LOCK, or QUERY_SELECT for a caller without the right to update, which locking takes. */
extern QueryKind bulk_lock_if_allowed(const Target *target);

/* Reads, without locking, what bulk_sort_for_locking needs. */
extern void bulk_probe(const Target *target, const List *rows, Comparer *lock_order);

/* Sorts Rows that bulk_probe has read into the order in which to lock them. */
extern void bulk_sort_for_locking(List *rows, Comparer *lock_order);

/* Whether two of those name the same stored row, perhaps through different indexes. */
extern bool bulk_same_stored_row(const Row *a, const Row *b);

/*
 * Inserts Rows that are sorted by identifier, and sets "stored" to the identifier and the
 * "returned" columns of those that it created.  The others met a conflict.  The
 * last attempt creates them all or raises.
 */
extern void bulk_insert(const Target *target, const List *rows, const Bitmapset *returned,
						int attempt);

/* Raises the reason why a statement passed over a row.  "verb" is as in "could not update". */
extern void bulk_report_skipped(const Target *target, const Row *row, const char *verb);

/* Raises 21000 for a Row that matches several stored ones. */
extern void bulk_report_several(const Target *target, const Row *row);

#endif
