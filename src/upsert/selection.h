/*
 * selection.h
 *	  All the rows that match some values or a condition, whether or not any exist yet.
 *
 * Spools here are sorted by the identifier.  A row outside a partial index has no
 * identifier, and is in no selection.
 */
#ifndef IDEMPOTENCY_SELECTION_H
#define IDEMPOTENCY_SELECTION_H

#include "upsert/query.h"

/* selection.c.  The rows that have these values.  One may be null where the identifier's may. */
extern Selection *selection_of_values(const Target *target, Row *values,
									  const Comparer *identifier);

/* Its rows that are not among the given ones, with just the identifier's columns. */
extern Spool *selection_others(const Target *target, const Selection *within, Comparer *identifier,
							   Spool *given);

/* Raises 40001 if it has gained or lost a row since this transaction's snapshot. */
extern void selection_require_current(const Target *target, const Selection *within,
									  Comparer *identifier, const Spool *model);

/* Raises 40001 for rows that differ in the latest snapshot.  NULL stands for delete_within. */
extern void selection_report_changed(const Target *target, const Row *values);

/* Raises 0A000 where the rows are on other servers, which our locks do not reach. */
extern void selection_require_local(const Target *target, const char *function);

/* selection_lock.c.  Until the transaction ends, excludes others who lock an equal identifier. */
extern void selection_lock(const Target *target, Row *row);

/* The same for several Rows, by excluding everyone who locks any values of the table. */
extern void selection_lock_all(const Target *target, const List *rows);

/* Excludes others who call this for the table. */
extern void selection_lock_deletions(const Target *target);

#endif
