/*
 * subtransaction.h
 *	  Trying something, and undoing it.
 */
#ifndef IDEMPOTENCY_SUBTRANSACTION_H
#define IDEMPOTENCY_SUBTRANSACTION_H

/*
 * Runs a step in a subtransaction, and keeps its work only if it returns true.
 * Returns the step's error, or NULL.  The step runs in the caller's memory context.
 */
extern ErrorData *subtransaction_try(bool (*step)(void *), void *argument);

/* Whether an error, such as a cancel or a deadlock, says nothing about the step that met it. */
extern bool subtransaction_was_disturbed(const ErrorData *error);

#endif
