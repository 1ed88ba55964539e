/*
 * json_datum.h
 *	  Converting between JSON values and values of SQL types.
 */
#ifndef IDEMPOTENCY_JSON_DATUM_H
#define IDEMPOTENCY_JSON_DATUM_H

#include "utils/jsonb.h"

/*
 * What is looked up once for a type.  It lives in the memory context that made
 * it, and must not outlive the call: a domain's checks and a type's input function
 * keep their running state in it, which an error or a nested call would corrupt.
 */
typedef struct JsonConverter JsonConverter;

extern JsonConverter *json_converter_make(Oid type, int32 typmod);

/*
 * Converts as an assignment of a literal would, domain checks included.  JSON
 * null is SQL NULL, an array fits an array type, an object fits a composite
 * type, and json and jsonb take any other value as it is.
 */
extern Datum json_to_datum(JsonConverter *converter, JsonbValue *value, bool *isnull);

/*
 * json_output.c.  As to_jsonb would, in the usual formats.  "type" is the one under
 * any domains.  A container comes back as jbvBinary.  "out" may point into "value".
 */
extern void json_from_datum(Oid type, Datum value, bool isnull, JsonbValue *out);

#endif
