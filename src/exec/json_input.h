/*
 * json_input.h
 *	  What json_input.c shares with the files that it hands parts of its work to.
 */
#ifndef IDEMPOTENCY_JSON_INPUT_H
#define IDEMPOTENCY_JSON_INPUT_H

#include "exec/exec.h"

typedef struct DomainCheck
{
	ExprState *state;
	ExprContext *context;
	ParamExecData value;
} DomainCheck;

struct JsonConverter
{
	MemoryContext context;
	Oid type;
	Oid base; /* the type under any domains */
	int32 typmod;
	DomainCheck *domain;

	/* The rest is looked up on first use: most converters need little of it. */
	FmgrInfo *input;
	Oid input_param;

	/* An array type. */
	JsonConverter *element;

	/* A composite type, which ALTER TYPE can change under us. */
	uint64 row_version;
	JsonConverter **fields;
};

static inline bool
is_json_array(const JsonbValue *value)
{
	return value->type == jbvBinary && JsonContainerIsArray(value->val.binary.data);
}

/* json_array.c */
extern Datum json_read_array(JsonConverter *element, const JsonbValue *value);

/* json_literal.c.  A string's characters, or any other value but null as JSON writes it. */
extern char *json_literal(const JsonbValue *value);

/* The same for an array or object, unless to_jsonb makes one of this type in another syntax. */
extern char *json_container_literal(Oid type, const JsonbValue *value);

/* domain.c.  Makes one in the current memory context.  "base" is the type under all domains. */
extern DomainCheck *domain_check_make(Oid domain, Oid base);

/* Raises unless the value meets the domain's constraints. */
extern void domain_check_run(DomainCheck *check, Datum value, bool isnull);

#endif
