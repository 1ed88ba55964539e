/*
 * json_datum.h
 *	  Converting between JSON values and values of SQL types.
 */
#ifndef IDEMPOTENCY_JSON_DATUM_H
#define IDEMPOTENCY_JSON_DATUM_H

#include "utils/jsonb.h"

/* What is looked up once for a type.  Lives in the memory context that made it. */
typedef struct JsonConverter JsonConverter;

extern JsonConverter *json_converter_make(Oid type, int32 typmod);

/*
 * Converts as an assignment of a literal would, domain checks included.  JSON
 * null is SQL NULL, an array fits an array type, an object fits a composite
 * type, and json and jsonb take any other value as it is.
 */
extern Datum json_to_datum(JsonConverter *converter, JsonbValue *value, bool *isnull);

/* As to_jsonb would.  A container comes back as jbvBinary.  "out" may point into "value". */
extern void json_from_datum(JsonConverter *converter, Datum value, bool isnull, JsonbValue *out);

#endif
