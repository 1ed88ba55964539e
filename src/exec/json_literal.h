/*
 * json_literal.h
 *	  The text that a type's input function is given for a JSON value.  Private to json_input.c.
 */
#ifndef IDEMPOTENCY_JSON_LITERAL_H
#define IDEMPOTENCY_JSON_LITERAL_H

#include "utils/jsonb.h"

/* A string's characters, or any other value but null as JSON writes it. */
extern char *json_literal(const JsonbValue *value);

/* The same for an array or object, unless to_jsonb makes one of this type in another syntax. */
extern char *json_container_literal(Oid type, const JsonbValue *value);

#endif
