/*
 * digest.h
 *	  The digest of a request.  It is stored data: see digest.c for the format.
 */
#ifndef IDEMPOTENCY_DIGEST_H
#define IDEMPOTENCY_DIGEST_H

#include "utils/jsonb.h"
#include "utils/uuid.h"

/* NULL when there is no request. */
extern pg_uuid_t *digest_request(Jsonb *request);

/* For a request in several parts.  One digest is built at a time. */
extern void digest_begin(void);
extern void digest_add_text(const char *data, int length);
extern void digest_add_json(JsonbContainer *json);
extern pg_uuid_t *digest_end(void);

#endif
