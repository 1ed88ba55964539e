/*
 * row_collector.h
 *	  Gathering a statement's rows into the result that execute stores.
 */
#ifndef IDEMPOTENCY_ROW_COLLECTOR_H
#define IDEMPOTENCY_ROW_COLLECTOR_H

#include "tcop/dest.h"
#include "utils/jsonb.h"

#include "common/key_id.h"

/* Makes a receiver, which raises 54000 once its rows are too large to store with the key. */
extern DestReceiver *row_collector_begin(const KeyId *id);

/* How many rows it has received. */
extern int64 row_collector_count(const DestReceiver *receiver);

/* Returns {"rows": [...], "row_count": n}, and frees the receiver. */
extern Jsonb *row_collector_end(DestReceiver *receiver, int64 row_count);

#endif
