/*
 * json_object.h
 *	  Building and reading flat jsonb objects.
 */
#ifndef IDEMPOTENCY_JSON_OBJECT_H
#define IDEMPOTENCY_JSON_OBJECT_H

#include "utils/jsonb.h"

/* A string as jsonb is built from.  It points into "data". */
extern JsonbValue json_string_value(const char *data, size_t length);

/* Adds a string to a document that is being built, as a name, a value or an element. */
extern void json_push_string(JsonbParseState **builder, JsonbIteratorToken as, const char *string);

/* Adds a member to an object that is being built.  A NULL value becomes JSON null. */
extern void json_push_member(JsonbParseState **builder, const char *name, Jsonb *value);

/* An object of one member.  A NULL value becomes JSON null. */
extern Jsonb *json_object_of(const text *name, Jsonb *value);

/* The members of both.  "b" wins where they share a name. */
extern Jsonb *json_object_merge(Jsonb *a, Jsonb *b);

/* A member's value, or NULL when "json" is NULL, is no object, or has no such member. */
extern JsonbValue *json_member(Jsonb *json, const text *name);

#endif
