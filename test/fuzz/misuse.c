/*
 * misuse.c
 *	  Deliberate mistakes with palloc, to show that the sanitizer catches them.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(misuse);

/* Writes to a chunk after the named mistake.  Any other name makes none. */
Datum
misuse(PG_FUNCTION_ARGS)
{
	const char *mistake = text_to_cstring(PG_GETARG_TEXT_PP(0));
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "misuse", ALLOCSET_DEFAULT_SIZES);

	/* An AllocSet would round this up to 16 bytes, and so hide the overrun. */
	char *chunk = MemoryContextAlloc(context, 10);
	int last = 9;

	if (strcmp(mistake, "overrun") == 0)
		last++;
	else if (strcmp(mistake, "pfree") == 0)
		pfree(chunk);
	else if (strcmp(mistake, "repalloc") == 0)
		*(char *) repalloc(chunk, 12) = 'x';
	else if (strcmp(mistake, "reset") == 0)
		MemoryContextReset(context);
	else if (strcmp(mistake, "delete") == 0)
		MemoryContextDelete(context);
	chunk[last] = 'x';
	PG_RETURN_VOID();
}
