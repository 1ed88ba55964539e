/*
 * stream.h
 *	  Streams: one stored position in place of a key for each event.
 */
#ifndef IDEMPOTENCY_STREAM_H
#define IDEMPOTENCY_STREAM_H

#include "utils/numeric.h"

#include "keys/keys.h"

/* What a caller asks of a stream. */
typedef struct StreamCall
{
	KeyId id;
	Numeric after; /* the position that the batch follows, or NULL */
	TimestampTz wait;
} StreamCall;

/* stream.c.  The arguments (scope, stream, ...), with after and wait from position after_n on. */
extern StreamCall stream_arg_call(FunctionCallInfo fcinfo, int after_n);

/*
 * Raises the position to "upto", and returns the one from before, which is -1 for a new stream.
 * With a NULL "upto" it only checks the call.
 */
extern Numeric stream_advance(const StreamCall *call, Numeric upto);

/* position.c.  Checks an argument that is a position.  "lowest" is 0, or -1 to allow "none". */
extern Numeric position_from_arg(Datum value, const char *name, int lowest);

/* Checks the position of a batch's nth event, which is a JSON number or a string of digits. */
extern Numeric position_from_json(JsonbValue *value, int64 n);

/* Orders two positions. */
extern int position_compare(Numeric a, Numeric b);

#endif
