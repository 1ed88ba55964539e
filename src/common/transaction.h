/*
 * transaction.h
 *	  State that lasts for one transaction, and work that can be undone.
 */
#ifndef IDEMPOTENCY_TRANSACTION_H
#define IDEMPOTENCY_TRANSACTION_H

/* Called once at the end of every transaction, by the hook in module.c. */
extern void transaction_ended(void);

/*
 * True the first time that a transaction asks with this static variable, which
 * starts at zero.  So state that is for one transaction needs no hook to reset it.
 */
extern bool transaction_is_new(uint64 *last_seen);

/*
 * Runs a step in a subtransaction, and keeps its work only if it returns true.
 * Returns the step's error, or NULL.  The step runs in the caller's memory context.
 */
extern ErrorData *subtransaction_try(bool (*step)(void *), void *argument);

/* Whether an error, such as a cancel or a deadlock, says nothing about the step that met it. */
extern bool subtransaction_was_disturbed(const ErrorData *error);

#endif
