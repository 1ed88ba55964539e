/*
 * keyed_rows.h
 *	  Storing the rows of a keyed statement, and reading them back.
 *
 * The result is stored data, so this format never changes:
 *
 *	 {"row_count": 2, "columns": ["id", "note"], "rows": [["7", "paid"], ["8", null]]}
 *
 * A value is its text form (text_form.h).  keyed's own column is not stored, and a
 * statement that returns no other column stores only its row count.
 */
#ifndef IDEMPOTENCY_KEYED_ROWS_H
#define IDEMPOTENCY_KEYED_ROWS_H

#include "executor/tuptable.h"
#include "utils/jsonb.h"

#include "common/key_id.h"

/* The rows that a statement returns. */
typedef struct RowShape
{
	const KeyId *id;
	TupleDesc columns;
	int own_column; /* keyed's, from 1, or 0 if it has none */
} RowShape;

/* keyed_record.c.  Everything is allocated in the current memory context. */
typedef struct Recording Recording;

extern Recording *recording_begin(const RowShape *shape);

/* Raises 54000 once the rows are too large to store.  It leaves its garbage in "scratch". */
extern void recording_add(Recording *recording, TupleTableSlot *row, MemoryContext scratch);

extern Jsonb *recording_end(Recording *recording, int64 row_count);

/* keyed_replay.c.  These raise ID010 if the stored rows do not fit the shape. */
typedef struct Replay Replay;

extern Replay *replay_begin(const RowShape *shape, Jsonb *result);

extern int64 replay_row_count(const Replay *replay);

/* Puts row n, from 0, in a virtual slot.  Its values are in the current memory context. */
extern void replay_row(Replay *replay, int64 n, TupleTableSlot *slot);

#endif
