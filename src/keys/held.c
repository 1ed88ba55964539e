/*
 * held.c
 *	  The claims that this transaction holds, and their undoing by savepoints.
 *
 * Subtransaction ids only rise, so everything done since subtransaction S began
 * carries an id of S or more, and lies at the tail of its list.  A claim that
 * ends in a deeper subtransaction than its own is remembered, and keeps its
 * hold, for as long as a rollback could bring it back.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "common/errors.h"
#include "keys/held.h"
#include "store/locks.h"

#define USUAL_CLAIMS 16
#define USUAL_BYTES 65536

typedef struct OpenClaim
{
	const StoreKey *id;
	Held *held;
	uint32 hash;
	char status;
} OpenClaim;

#define SH_PREFIX open_claims
#define SH_ELEMENT_TYPE OpenClaim
#define SH_KEY_TYPE const StoreKey *
#define SH_KEY id
#define SH_HASH_KEY(table, id) ((uint32) locks_hash(id))
#define SH_EQUAL(table, a, b) store_key_equal(a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, element) ((element)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static MemoryContext context;
static open_claims_hash *open_claims;
static dlist_head claimed = DLIST_STATIC_INIT(claimed);
static dlist_head ended = DLIST_STATIC_INIT(ended);
static SubTransactionId first_finished_in = InvalidSubTransactionId;

static void
mark_open(Held *held)
{
	bool found;

	held->ended_in = InvalidSubTransactionId;
	open_claims_insert(open_claims, &held->call.id, &found)->held = held;
}

void
held_add(const KeyCall *call, Entry *entry)
{
	Size scope_size = VARSIZE_ANY(call->id.scope);
	Size key_size = VARSIZE_ANY(call->id.key);
	Held *held =
		MemoryContextAlloc(context, MAXALIGN(sizeof(Held)) + INTALIGN(scope_size) + key_size);
	char *names = (char *) held + MAXALIGN(sizeof(Held));

	held->call = *call;
	held->call.id.scope = memcpy(names, call->id.scope, scope_size);
	held->call.id.key = memcpy(names + INTALIGN(scope_size), call->id.key, key_size);
	if (call->digest != NULL)
		held->call.digest = memcpy(&held->digest, call->digest, UUID_LEN);
	held->claimed_in = GetCurrentSubTransactionId();
	held->hold = store_hold(entry);
	held->ended_in = InvalidSubTransactionId;
	dlist_push_tail(&claimed, &held->in_claimed);
	mark_open(held);
}

Held *
held_find(const StoreKey *id)
{
	const OpenClaim *open = open_claims->members > 0 ? open_claims_lookup(open_claims, id) : NULL;

	return open != NULL ? open->held : NULL;
}

static void
discard(Held *held)
{
	if (held->ended_in != InvalidSubTransactionId)
		dlist_delete(&held->in_ended);
	dlist_delete(&held->in_claimed);
	pfree(held);
}

void
held_end(Held *held)
{
	open_claims_delete(open_claims, &held->call.id);
	if (held->claimed_in >= GetCurrentSubTransactionId())
	{
		store_drop_hold(held->hold, &held->call.id, CurTransactionResourceOwner);
		discard(held);
		return;
	}
	held->ended_in = GetCurrentSubTransactionId();
	dlist_push_tail(&ended, &held->in_ended);
}

void
held_note_finished(void)
{
	if (first_finished_in == InvalidSubTransactionId)
		first_finished_in = GetCurrentSubTransactionId();
}

bool
held_protects_transaction(void)
{
	return open_claims->members > 0 || first_finished_in != InvalidSubTransactionId;
}

static void
undo_since(SubTransactionId start)
{
	while (!dlist_is_empty(&claimed))
	{
		Held *held = dlist_tail_element(Held, in_claimed, &claimed);

		if (held->claimed_in < start)
			break;
		if (held->ended_in == InvalidSubTransactionId)
			open_claims_delete(open_claims, &held->call.id);
		store_hold_lost(held->hold);
		discard(held);
	}
	while (!dlist_is_empty(&ended))
	{
		Held *held = dlist_tail_element(Held, in_ended, &ended);

		if (held->ended_in < start)
			break;
		dlist_delete(&held->in_ended);
		mark_open(held);
	}
	if (first_finished_in >= start)
		first_finished_in = InvalidSubTransactionId;
}

/* Once a claim and its end are in one subtransaction, no rollback can part them. */
static void
merge_into_parent(SubTransactionId child, SubTransactionId parent)
{
	dlist_node *node = dlist_is_empty(&ended) ? NULL : dlist_tail_node(&ended);

	while (node != NULL)
	{
		Held *held = dlist_container(Held, in_ended, node);

		if (held->ended_in < child)
			break;
		node = dlist_has_prev(&ended, node) ? dlist_prev_node(&ended, node) : NULL;
		if (held->claimed_in >= parent)
		{
			store_drop_hold(held->hold, &held->call.id,
							ResourceOwnerGetParent(CurTransactionResourceOwner));
			discard(held);
		}
	}
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId child, SubTransactionId parent,
						void *unused)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		undo_since(child);
	else if (event == SUBXACT_EVENT_COMMIT_SUB)
		merge_into_parent(child, parent);
}

static void
refuse_unfinished(void)
{
	open_claims_iterator iterator;

	open_claims_start_iterate(open_claims, &iterator);
	ereport(ERROR, errcode(ERRCODE_WRONG_BOUNDARY),
			errmsg("%s was claimed but not finished",
				   store_key_name(open_claims_iterate(open_claims, &iterator)->id)),
			errdetail("A claim must be completed, failed or released before its transaction "
					  "commits. This transaction was rolled back."),
			errhint("Put claim, the work and complete between BEGIN and COMMIT, or use "
					"idempotency.execute."));
}

static void
at_transaction_event(XactEvent event, void *unused)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
	{
		if (open_claims->members > 0)
			refuse_unfinished();
	}
	else if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
	{
		undo_since(TopSubTransactionId);

		/* This also frees the claims that an error cut short. */
		if (MemoryContextMemAllocated(context, false) > USUAL_BYTES)
		{
			MemoryContextReset(context);
			open_claims = open_claims_create(context, USUAL_CLAIMS, NULL);
		}
	}
}

void
held_init(void)
{
	context = AllocSetContextCreate(TopMemoryContext, "idempotency claims", ALLOCSET_DEFAULT_SIZES);
	open_claims = open_claims_create(context, USUAL_CLAIMS, NULL);
	RegisterXactCallback(at_transaction_event, NULL);
	RegisterSubXactCallback(at_subtransaction_event, NULL);
}
