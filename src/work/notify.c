/*
 * notify.c
 *	  Telling listeners that a task was queued, or that a lease or task has finished.
 *
 * PostgreSQL refuses to prepare a transaction that has notified.  So notifications are kept
 * here, and are handed over only when the transaction commits in the ordinary way.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/async.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/transaction.h"
#include "work/work.h"

/* PostgreSQL drops all repeats in the end.  Looking this far back keeps the usual list short. */
#define REPEATS_WITHIN 8

static const char tasks_channel[] = "idempotency_tasks";
static const char results_channel[] = "idempotency_results";

typedef struct Notice
{
	const char *channel;
	text *scope;
	SubTransactionId added_in;
} Notice;

/* This transaction's notices, oldest first. */
static List **
notices(void)
{
	static uint64 transaction;
	static List *list;

	if (transaction_is_new(&transaction))
		list = NIL;
	return &list;
}

/* Any role may listen, so a notice names the scope that has the policy, and never a key's own. */
static void
add_notice(const char *channel, const text *scope)
{
	const Policy *policy = policy_of(scope);
	List **list = notices();
	MemoryContext caller;
	Notice *notice;

	if (!policy->notify)
		return;
	for (int i = Max(list_length(*list) - REPEATS_WITHIN, 0); i < list_length(*list); i++)
	{
		notice = list_nth(*list, i);
		if (notice->channel == channel && compare_as_bytes(notice->scope, policy->scope) == 0)
			return;
	}

	caller = MemoryContextSwitchTo(TopTransactionContext);
	notice = palloc(sizeof(Notice));
	*notice = (Notice){channel, DatumGetTextPCopy(PointerGetDatum(policy->scope)),
					   GetCurrentSubTransactionId()};
	*list = lappend(*list, notice);
	MemoryContextSwitchTo(caller);
}

void
notify_workers(const text *scope)
{
	add_notice(tasks_channel, scope);
}

void
notify_of_change(const Entry *entry)
{
	KeyState state = key_state(entry);

	if (state == KEY_QUEUED)
		add_notice(tasks_channel, entry->id.scope);
	else if (key_is_used(state))
		add_notice(results_channel, entry->id.scope);
}

void
notify_undo_since(SubTransactionId aborted)
{
	List **list = notices();

	while (*list != NIL && ((Notice *) llast(*list))->added_in >= aborted)
		*list = list_delete_last(*list);
}

void
notify_before_commit(void)
{
	ListCell *cell;

	foreach (cell, *notices())
	{
		const Notice *notice = lfirst(cell);

		Async_Notify(notice->channel, text_to_cstring(notice->scope));
	}
}
