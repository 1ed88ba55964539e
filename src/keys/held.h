/*
 * held.h
 *	  The claims that this transaction holds.
 */
#ifndef IDEMPOTENCY_HELD_H
#define IDEMPOTENCY_HELD_H

#include "lib/ilist.h"

#include "keys/keys.h"

typedef struct Held
{
	KeyCall call;
	StoreHold hold;

	/* Private to held.c. */
	pg_uuid_t digest;
	SubTransactionId claimed_in;
	SubTransactionId ended_in;
	dlist_node in_claimed;
	dlist_node in_ended;
} Held;

extern void held_init(void);

/* Turns a locked entry into a claim. */
extern void held_add(const KeyCall *call, Entry *entry);

/* NULL unless the key is claimed and not yet finished or released. */
extern Held *held_find(const StoreKey *id);
extern void held_end(Held *held);

extern void held_note_finished(void);

#endif
