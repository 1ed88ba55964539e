/*
 * selection.h
 *	  All the rows that match some values, whether or not any exist yet.
 *
 * A selection is a Row whose identifier is the columns to match on.
 */
#ifndef IDEMPOTENCY_SELECTION_H
#define IDEMPOTENCY_SELECTION_H

#include "upsert/query.h"

/* Reads one from the argument of this name. */
extern Row *selection_make(const Target *target, JsonbContainer *values, const char *name);

/* The rows that match, as a List of Row with these columns. */
extern List *selection_read(const Target *target, Row *selection, QueryKind kind,
							const Bitmapset *columns);

/* The same, sorted, and with just this identifier, which may have nulls. */
extern List *selection_read_identifiers(const Target *target, Row *selection, Comparer *identifier);

/* Those of "stored" whose identifier is not in "rows".  Both are sorted. */
extern List *selection_others(const List *stored, const List *rows);

/* Raises 40001 for a selection whose rows differ in the latest snapshot. */
extern void selection_report_changed(const Target *target, const Row *selection);

/* Raises 0A000 where the rows are on other servers, which our lock does not reach. */
extern void selection_require_local(const Target *target, const char *function);

/* selection_lock.c.  Until the transaction ends, excludes others who lock equal values. */
extern void selection_lock(const Target *target, const Row *selection);

#endif
