/*
 * held.c
 *	  The claims that this transaction holds, and their undoing by savepoints.
 *
 * Claims are recorded in this backend's memory, which the server's own rollback does not
 * undo.  This file does, from two lists: the claims in the order in which they were
 * made, and those that have ended, in the order in which they did.
 *
 * A subtransaction's id is higher than that of any that began before it.  So all that was
 * done since subtransaction S began has an id of S or more, and is at the tail of a list.
 *
 * A claim made before a savepoint and finished after it is open again if the savepoint is
 * rolled back.  It therefore stays listed, and keeps its hold, until that cannot happen.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/ilist.h"
#include "utils/memutils.h"

#include "common/errors.h"
#include "keys/keys.h"

#define USUAL_CLAIMS 16
#define USUAL_BYTES 65536

typedef struct Claim
{
	Held held;
	pg_uuid_t digest;
	SubTransactionId claimed_in;
	SubTransactionId ended_in; /* invalid while it is open */
	dlist_node in_claimed;
	dlist_node in_ended;
} Claim;

typedef struct OpenClaim
{
	const KeyId *id;
	Claim *claim;
	uint32 hash;
	char status;
} OpenClaim;

#define SH_PREFIX open_claims
#define SH_ELEMENT_TYPE OpenClaim
#define SH_KEY_TYPE const KeyId *
#define SH_KEY id
#define SH_HASH_KEY(table, id) ((uint32) locks_hash((id)->scope, (id)->key))
#define SH_EQUAL(table, a, b) key_id_equal(a, b)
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
mark_open(Claim *claim)
{
	bool found;

	claim->ended_in = InvalidSubTransactionId;
	open_claims_insert(open_claims, &claim->held.call.id, &found)->claim = claim;
}

void
held_add(const KeyCall *call, Entry *entry)
{
	Size scope_size = VARSIZE_ANY(call->id.scope);
	Size key_size = VARSIZE_ANY(call->id.key);
	const Jsonb *request = key_request_to_keep(call);
	Size request_size = request != NULL ? VARSIZE(request) : 0;
	Claim *claim = MemoryContextAlloc(context, MAXALIGN(sizeof(Claim)) + INTALIGN(scope_size) +
												   INTALIGN(key_size) + request_size);
	char *next = (char *) claim + MAXALIGN(sizeof(Claim));

	claim->held.call = *call;
	claim->held.call.id.scope = memcpy(next, call->id.scope, scope_size);
	next += INTALIGN(scope_size);
	claim->held.call.id.key = memcpy(next, call->id.key, key_size);
	next += INTALIGN(key_size);
	claim->held.call.request = request != NULL ? memcpy(next, request, request_size) : NULL;
	if (call->digest != NULL)
		claim->held.call.digest = memcpy(&claim->digest, call->digest, UUID_LEN);
	claim->claimed_in = GetCurrentSubTransactionId();
	claim->held.hold = store_hold(entry);
	dlist_push_tail(&claimed, &claim->in_claimed);
	mark_open(claim);
}

Held *
held_find(const KeyId *id)
{
	Claim *latest;
	const OpenClaim *open;

	if (open_claims->members == 0)
		return NULL;

	/* It is usually the latest claim, and comparing with that costs less than hashing. */
	latest = dlist_tail_element(Claim, in_claimed, &claimed);
	if (latest->ended_in == InvalidSubTransactionId && key_id_equal(&latest->held.call.id, id))
		return &latest->held;
	open = open_claims_lookup(open_claims, id);
	return open != NULL ? &open->claim->held : NULL;
}

static void
discard(Claim *claim)
{
	if (claim->ended_in != InvalidSubTransactionId)
		dlist_delete(&claim->in_ended);
	dlist_delete(&claim->in_claimed);
	pfree(claim);
}

void
held_end(Held *held)
{
	Claim *claim = (Claim *) held;

	open_claims_delete(open_claims, &claim->held.call.id);

	/* Any rollback that undid this end would undo the claim too, so nothing need be remembered. */
	if (claim->claimed_in >= GetCurrentSubTransactionId())
	{
		store_drop_hold(claim->held.hold, &claim->held.call.id, CurTransactionResourceOwner);
		discard(claim);
		return;
	}
	claim->ended_in = GetCurrentSubTransactionId();
	dlist_push_tail(&ended, &claim->in_ended);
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

void
held_undo_since(SubTransactionId start)
{
	while (!dlist_is_empty(&claimed))
	{
		Claim *claim = dlist_tail_element(Claim, in_claimed, &claimed);

		if (claim->claimed_in < start)
			break;
		if (claim->ended_in == InvalidSubTransactionId)
			open_claims_delete(open_claims, &claim->held.call.id);
		store_drop_hold(claim->held.hold, &claim->held.call.id, NULL);
		discard(claim);
	}
	while (!dlist_is_empty(&ended))
	{
		Claim *claim = dlist_tail_element(Claim, in_ended, &ended);

		if (claim->ended_in < start)
			break;
		dlist_delete(&claim->in_ended);
		mark_open(claim);
	}
	if (first_finished_in >= start)
		first_finished_in = InvalidSubTransactionId;

	/* Free a large transaction's memory, and that of claims that an error cut short. */
	if (start == TopSubTransactionId && MemoryContextMemAllocated(context, false) > USUAL_BYTES)
	{
		MemoryContextReset(context);
		open_claims = open_claims_create(context, USUAL_CLAIMS, NULL);
	}
}

/* A claim that the parent made and the child ended cannot reopen now, so its hold can go. */
void
held_merge_into_parent(SubTransactionId child, SubTransactionId parent)
{
	dlist_node *node = dlist_is_empty(&ended) ? NULL : dlist_tail_node(&ended);

	while (node != NULL)
	{
		Claim *claim = dlist_container(Claim, in_ended, node);

		if (claim->ended_in < child)
			break;
		node = dlist_has_prev(&ended, node) ? dlist_prev_node(&ended, node) : NULL;
		if (claim->claimed_in >= parent)
		{
			store_drop_hold(claim->held.hold, &claim->held.call.id,
							ResourceOwnerGetParent(CurTransactionResourceOwner));
			discard(claim);
		}
	}
}

/* Committing the work without its key would let a retry do the work again. */
void
held_before_commit(void)
{
	open_claims_iterator iterator;

	if (open_claims->members == 0)
		return;
	open_claims_start_iterate(open_claims, &iterator);
	ereport(ERROR, errcode(ERRCODE_WRONG_BOUNDARY),
			errmsg("%s was claimed but not finished",
				   key_id_name(open_claims_iterate(open_claims, &iterator)->id)),
			errdetail("A claim must be completed, failed or released before its transaction "
					  "commits. This transaction was rolled back."),
			errhint("Put claim, the work and complete between BEGIN and COMMIT, or use "
					"idempotency.execute."));
}

void
held_init(void)
{
	context = AllocSetContextCreate(TopMemoryContext, "idempotency claims", ALLOCSET_DEFAULT_SIZES);
	open_claims = open_claims_create(context, USUAL_CLAIMS, NULL);
}
