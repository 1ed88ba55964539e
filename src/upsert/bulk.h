/*
 * bulk.h
 *	  The three phases that all upserts share.  bulk.c gives their order, and why.
 */
#ifndef IDEMPOTENCY_BULK_H
#define IDEMPOTENCY_BULK_H

#include "upsert/query.h"

/* A row can be created or deleted under us, so an upsert has this many attempts. */
#define LAST_ATTEMPT 8

/* The Rows from "start" on that one statement can take.  */
extern List *bulk_next_run(const List *rows, int start, bool same_columns);

/* Sets each Row's "stored" to these columns of the row with its identifier, or to NULL. */
extern void bulk_read(const Target *target, QueryKind kind, const List *rows,
					  const Bitmapset *columns);

/* QUERY_LOCK, or QUERY_SELECT for a caller without the right to update, which locking takes. */
extern QueryKind bulk_lock_if_allowed(const Target *target);

/* What to read of stored rows, to know when to lock them.  "lock_order" may be NULL. */
extern const Bitmapset *bulk_columns_to_order(const List *rows, const Comparer *lock_order);

/* The Row whose identifier says when a Row is locked, once those columns have been read. */
extern const Row *bulk_locked_as(const Row *row, Comparer *lock_order);

/* Raises the reason why a statement passed over a row.  "verb" is as in "could not update". */
extern void bulk_report_skipped(const Target *target, const Row *row, const char *verb);

/* Raises 21000 for a Row that matches several stored ones. */
extern void bulk_report_several(const Target *target, const Row *row);

/* Raises 428C9 unless "stored" has the values that a Row gives for computed columns. */
extern void bulk_check_computed(const Target *target, const Row *row, const Row *stored);

/* Whether row security applies to the caller's statements on the target. */
extern bool bulk_row_security_applies(const Target *target);

/* range.c.  What one call has learnt of how its rows lie among the table's.  Start it at zero. */
typedef struct RangeHistory
{
	int64 pause;
	int64 chunks_to_skip;
} RangeHistory;

/* bulk_read without locks, for the next chunk of Rows that are sorted and distinct. */
extern void range_read(const Target *target, RangeHistory *history, const List *rows,
					   const Bitmapset *columns);

/*
 * insert.c.  Inserts Rows that are sorted by identifier, and have no "stored" one.  Those that it
 * "created" get the identifier's and the "returned" columns as "stored".  The others met a
 * conflict.  The last attempt creates them all or raises.
 */
extern void insert_rows(const Target *target, const List *rows, const Bitmapset *returned,
						int attempt);

/* Raises 27000 for a new row that the partial index which identifies it would not hold. */
extern void insert_report_outside_index(const Target *target, const Row *row);

/* The columns that an INSERT takes of these. */
extern const Bitmapset *insert_columns(const Target *target, const Bitmapset *given);

#endif
