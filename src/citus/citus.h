/*
 * citus.h
 *	  Everything that the extension knows about Citus.
 *
 * Citus is reached through SQL only, so the library needs none of its headers or
 * symbols.  The functions about keys ask Citus nothing unless the keys are distributed.
 */
#ifndef IDEMPOTENCY_CITUS_H
#define IDEMPOTENCY_CITUS_H

#include "storage/block.h"

#include "common/locks.h"

/* placement.c.  Whether Citus distributes or replicates a table to other nodes. */
extern bool citus_manages(Oid relid);

/* store calls this when it has looked at the key table anew. */
extern void citus_set_keys_distributed(bool distributed);

/* Whether Citus managed the key table when store last opened it. */
extern bool citus_keys_are_distributed(void);

/* Whether this node is the cluster's coordinator.  Citus must be installed. */
extern bool citus_is_coordinator(void);

/* The size of the largest shard of one of the extension's tables. */
extern BlockNumber citus_count_pages(const char *table);

/* Raises 0A000 for a call that hands out or queues tasks, which needs all rows on one node. */
extern void citus_refuse_tasks(const char *function);

/* Raises 0A000 for grant_scope, since grants on views reach other nodes outside its transaction. */
extern void citus_refuse_confined_roles(void);

/* transaction.c.  Raises 0A000 above READ COMMITTED.  "id" may be NULL. */
extern void citus_require_read_committed(const KeyId *id);

/* Makes this transaction commit on every node or on none.  Call it before any lock or write. */
extern void citus_commit_atomically(void);

/* Until AtEOXact_GUC(true, the result), values reach another node unchanged. */
extern int citus_pin_formats(void);

/* wait.c.  Like locks_wait, for a statement that waits on the node that has the key. */
extern void citus_wait(KeyWait wait, void (*step)(void *), void *argument);

/* moves.c.  store calls this at every invalidation of the key table, which a shard move causes. */
extern void citus_keys_table_changed(void);

/* Remembers where the shards were when this transaction first used a key. */
extern void citus_watch_moves(void);

/* After a write, raises 40001 if the key's shard has moved since citus_watch_moves. */
extern void citus_check_not_moved(const KeyId *id);

/* distribute.c.  Spreads the keys and their grants over the cluster.  search_path must be fixed. */
extern void citus_distribute(void);

/* Puts the policies on every node, if the keys are distributed.  search_path must be fixed too. */
extern void citus_share_policies(void);

/* Repeats the grants on our views on every worker, under the same search_path. */
extern void citus_copy_view_grants(void);

#endif
