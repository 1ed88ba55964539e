/*
 * distribute.h
 *	  Spreading the keys over a Citus cluster.
 */
#ifndef IDEMPOTENCY_DISTRIBUTE_H
#define IDEMPOTENCY_DISTRIBUTE_H

/*
 * Repeats on every worker the grants on the extension's views, which Citus does
 * not pass on.  The caller is connected to SPI, with search_path fixed.
 */
extern void distribute_view_grants(void);

#endif
