/*
 * transaction.c
 *	  State that lasts for one transaction, and work that can be undone.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "common/transaction.h"

static uint64 current_transaction = 1;

void
transaction_ended(void)
{
	current_transaction++;
}

bool
transaction_is_new(uint64 *last_seen)
{
	bool is_new = *last_seen != current_transaction;

	*last_seen = current_transaction;
	return is_new;
}

ErrorData *
subtransaction_try(bool (*step)(void *), void *argument)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		if (step(argument))
			ReleaseCurrentSubTransaction();
		else
			RollbackAndReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();

	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return error;
}

bool
subtransaction_was_disturbed(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return category == ERRCODE_OPERATOR_INTERVENTION || category == ERRCODE_TRANSACTION_ROLLBACK ||
		   category == ERRCODE_INSUFFICIENT_RESOURCES ||
		   error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;
}
