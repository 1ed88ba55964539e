/*
 * visible_palloc.c
 *	  Gives every palloc chunk a malloc block of its own, for AddressSanitizer.
 *
 * An AllocSet cuts its chunks from large blocks and reuses them, so the sanitizer
 * sees neither an overrun nor a use after pfree or a reset.  Loading this module
 * replaces the methods that all AllocSets share, which needs no special build of
 * the server.  Chunks from before that still go to the original methods.
 */
#include "postgres.h"

#include <sys/mman.h>
#include <unistd.h>

#include "fmgr.h"
#include "lib/ilist.h"
#include "utils/memutils.h"

#if PG_VERSION_NUM >= 160000
#error "from PostgreSQL 16 on, a chunk's header has another layout"
#endif

PG_MODULE_MAGIC;

void _PG_init(void);

/* Where an AllocSet's chunk has its size, which is never this large. */
#define OUR_CHUNK SIZE_MAX
#define BUCKETS 4093

typedef struct Chunk
{
	dlist_node link;
	Size size;
	Size mark;
	MemoryContext context; /* last, where pfree looks for it */
} Chunk;

/* The chunks of one context. */
typedef struct Owner
{
	MemoryContext context;
	dlist_head chunks;
	struct Owner *next;
} Owner;

static MemoryContextMethods original;
static Owner *owners[BUCKETS];

/* The link to the context's Owner, which is NULL if it has none. */
static Owner **
find_owner(MemoryContext context)
{
	Owner **link = &owners[(uintptr_t) context % BUCKETS];

	while (*link != NULL && (*link)->context != context)
		link = &(*link)->next;
	return link;
}

static Chunk *
our_chunk(void *pointer)
{
	Chunk *chunk = (Chunk *) pointer - 1;

	return chunk->mark == OUR_CHUNK ? chunk : NULL;
}

static void *
visible_alloc(MemoryContext context, Size size)
{
	Owner **owner = find_owner(context);
	Chunk *chunk;

	if (*owner == NULL)
	{
		*owner = calloc(1, sizeof(Owner));
		if (*owner == NULL)
			return NULL;
		(*owner)->context = context;
		dlist_init(&(*owner)->chunks);
	}

	chunk = malloc(sizeof(Chunk) + size);
	if (chunk == NULL)
		return NULL;
	*chunk = (Chunk){.size = size, .mark = OUR_CHUNK, .context = context};
	dlist_push_head(&(*owner)->chunks, &chunk->link);
	context->mem_allocated += sizeof(Chunk) + size;
	return chunk + 1;
}

static void
free_chunk(Chunk *chunk)
{
	chunk->context->mem_allocated -= sizeof(Chunk) + chunk->size;
	dlist_delete(&chunk->link);
	free(chunk);
}

static void
visible_free(MemoryContext context, void *pointer)
{
	Chunk *chunk = our_chunk(pointer);

	if (chunk != NULL)
		free_chunk(chunk);
	else
		original.free_p(context, pointer);
}

/* Always moves the chunk, so that a pointer to its old place is caught. */
static void *
visible_realloc(MemoryContext context, void *pointer, Size size)
{
	Chunk *chunk = our_chunk(pointer);
	void *moved;

	if (chunk == NULL)
		return original.realloc(context, pointer, size);
	moved = visible_alloc(context, size);
	if (moved != NULL)
	{
		memcpy(moved, pointer, Min(size, chunk->size));
		free_chunk(chunk);
	}
	return moved;
}

static void
free_all(MemoryContext context)
{
	Owner **link = find_owner(context);
	Owner *owner = *link;
	dlist_mutable_iter iterator;

	if (owner == NULL)
		return;
	dlist_foreach_modify (iterator, &owner->chunks)
		free_chunk(dlist_container(Chunk, link, iterator.cur));
	*link = owner->next;
	free(owner);
}

static void
visible_reset(MemoryContext context)
{
	free_all(context);
	original.reset(context);
}

static void
visible_delete(MemoryContext context)
{
	free_all(context);
	original.delete_context(context);
}

static Size
visible_chunk_space(MemoryContext context, void *pointer)
{
	Chunk *chunk = our_chunk(pointer);

	return chunk != NULL ? sizeof(Chunk) + chunk->size : original.get_chunk_space(context, pointer);
}

void
_PG_init(void)
{
	MemoryContextMethods *methods = unconstify(MemoryContextMethods *, TopMemoryContext->methods);
	char *page = (char *) TYPEALIGN_DOWN(sysconf(_SC_PAGESIZE), methods);

	/* The table is const, so the loader has made its page read-only. */
	if (mprotect(page, (char *) (methods + 1) - page, PROT_READ | PROT_WRITE) != 0)
		elog(ERROR, "could not make the AllocSet methods writable: %m");

	original = *methods;
	methods->alloc = visible_alloc;
	methods->free_p = visible_free;
	methods->realloc = visible_realloc;
	methods->reset = visible_reset;
	methods->delete_context = visible_delete;
	methods->get_chunk_space = visible_chunk_space;
}
