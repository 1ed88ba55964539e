/*
 * heap.h
 *	  Private to store: single rows of a plain table, without the executor.
 */
#ifndef IDEMPOTENCY_HEAP_H
#define IDEMPOTENCY_HEAP_H

#include "access/skey.h"
#include "executor/tuptable.h"
#include "utils/snapshot.h"

#include "store/tables.h"

/* A scan key for equality on a text column. */
extern void heap_key_text(ScanKey key, AttrNumber column, const text *value);

/* The version of a row that a search met. */
typedef struct Found
{
	TransactionId inserter; /* invalid when there is no row */
	TransactionId locker; /* under a dirty snapshot: another open transaction that has locked it */
} Found;

/* Copies the row with this key.  With "durably", the commit will wait until that row is durable. */
extern Found heap_find(Relation relation, TableId table, const StoreKey *id, Snapshot snapshot,
					   bool durably, void *row, ItemPointer tid);

/* Replaces the row at "tid" if that is valid, and sets it to the new row. */
extern void heap_write(Relation relation, TableId table, const void *row, ItemPointer tid);
extern void heap_remove(Relation relation, ItemPointer tid);

/* row_version.c.  Whether another transaction has locked, replaced or deleted this version. */
extern bool heap_is_changing(Relation relation, ItemPointer tid);

/* An open transaction, other than this one, that a write to this version would wait for. */
extern TransactionId heap_other_locker(TupleTableSlot *slot);

/* durable.c */
extern void durable_init(void);
extern void durable_rely_on(TupleTableSlot *slot);

#endif
