/*
 * json_object.h
 *	  Building and reading flat jsonb objects.
 */
#ifndef IDEMPOTENCY_JSON_OBJECT_H
#define IDEMPOTENCY_JSON_OBJECT_H

#include "utils/jsonb.h"

/* An object of one member.  A NULL value becomes JSON null. */
extern Jsonb *json_object_of(const text *name, Jsonb *value);

/* The members of both.  "b" wins where they share a name. */
extern Jsonb *json_object_merge(Jsonb *a, Jsonb *b);

extern Jsonb *json_string(const char *string);

/* NULL when "json" is NULL, is no object, or has no such member. */
extern JsonbValue *json_member(Jsonb *json, const text *name);

#endif
