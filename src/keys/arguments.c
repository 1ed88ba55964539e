/*
 * arguments.c
 *	  The arguments that calls on keys have in common.
 */
#include "postgres.h"

#include "access/detoast.h"

#include "common/settings.h"
#include "keys/keys.h"

text *
key_checked_name(Datum value, const char *name, int max_bytes)
{
	Size length = toast_raw_datum_size(value) - VARHDRSZ;

	if (length == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("idempotency %s must not be empty", name),
				errhint("Pass a %s of 1 to %d bytes.", name, max_bytes));
	if (length > (Size) max_bytes)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("idempotency %s is too long", name),
				errdetail("It has %zu bytes, and the limit is %d.", length, max_bytes),
				errhint("Pass a shorter %s, such as a hash of this one.", name));
	return DatumGetTextPP(value);
}

text *
key_arg_name(FunctionCallInfo fcinfo, int n, const char *name, int max_bytes)
{
	return key_checked_name(arg_required(fcinfo, n, name), name, max_bytes);
}

text *
key_arg_scope(FunctionCallInfo fcinfo)
{
	text *scope = key_arg_name(fcinfo, 0, "scope", MAX_SCOPE_BYTES);

	store_require_scope(scope, false);
	return scope;
}

KeyId
key_arg_id(FunctionCallInfo fcinfo)
{
	KeyId id;

	id.scope = key_arg_scope(fcinfo);
	id.key = key_arg_name(fcinfo, 1, "key", MAX_KEY_BYTES);
	return id;
}

TimestampTz
key_arg_wait(FunctionCallInfo fcinfo, int n)
{
	const Interval *wait = arg_interval(fcinfo, n);

	if (wait == NULL)
		return WAIT_FOREVER;
	span_require_not_negative(wait, "wait");
	return span_after(GetCurrentTimestamp(), wait);
}

void
key_arg_policy(FunctionCallInfo fcinfo, int ttl_n, KeyCall *call)
{
	const Interval *given = arg_given(fcinfo, ttl_n) ? arg_duration(fcinfo, ttl_n, "ttl") : NULL;
	const Policy *policy = policy_of(call->id.scope);
	Lifetime *lifetime = &call->lifetime;

	lifetime->ttl = given != NULL ? *given : policy->ttl != NULL ? *policy->ttl : setting_ttl;
	lifetime->failure_ttl =
		given == NULL && policy->failure_ttl != NULL ? *policy->failure_ttl : lifetime->ttl;
	lifetime->spent_ttl = policy->spent_ttl != NULL ? *policy->spent_ttl : (Interval){0};
	call->keeps_request = policy->keep_request;
}

void
key_check_size(const KeyId *id, const char *what, Size size)
{
	if (size > (Size) setting_max_result_size)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("%s for %s is too large", what, key_id_name(id)),
				errdetail("It has %zu bytes or more, and the limit is %d.", size,
						  setting_max_result_size),
				errhint("Store a reference to the data, or raise idempotency.max_result_size."));
}

Jsonb *
key_request_to_keep(const KeyCall *call)
{
	if (!call->keeps_request || call->request == NULL)
		return NULL;
	key_check_size(&call->id, "request", VARSIZE(call->request) - VARHDRSZ);
	return call->request;
}

Jsonb *
key_arg_stored(FunctionCallInfo fcinfo, int n, const KeyId *id, const char *what)
{
	if (!arg_given(fcinfo, n))
		return NULL;
	key_check_size(id, what, toast_raw_datum_size(PG_GETARG_DATUM(n)) - VARHDRSZ);
	return PG_GETARG_JSONB_P(n);
}

KeyCall
key_arg_call(FunctionCallInfo fcinfo, char origin, int request_n)
{
	KeyCall call = {.origin = origin};
	Jsonb *request = arg_jsonb(fcinfo, request_n);

	call.id.scope = key_arg_scope(fcinfo);
	call.id.key = key_arg_name(fcinfo, 1, origin == ORIGIN_TOKEN ? "token" : "key", MAX_KEY_BYTES);
	call.wait = key_arg_wait(fcinfo, request_n + 1);
	key_arg_policy(fcinfo, request_n + 2, &call);
	call.digest = digest_request(request);
	call.request = request;
	return call;
}

static Size
arg_size(FunctionCallInfo fcinfo, int n)
{
	return arg_given(fcinfo, n) ? toast_raw_datum_size(PG_GETARG_DATUM(n)) - VARHDRSZ : 0;
}

Outcome
key_arg_outcome(FunctionCallInfo fcinfo, const KeyId *id, bool failed)
{
	key_check_size(id, "result", arg_size(fcinfo, 2) + arg_size(fcinfo, 4));
	return (Outcome){.failed = failed,
					 .result = (Stored *) arg_jsonb(fcinfo, 2),
					 .body = arg_given(fcinfo, 4) ? PG_GETARG_BYTEA_PP(4) : NULL};
}
