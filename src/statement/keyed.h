/*
 * keyed.h
 *	  Keyed statements: an INSERT, UPDATE or DELETE that a call of keyed makes run once.
 *
 * The call is never executed.  The planner replaces it with true, and leaves its arguments
 * in the plan (keyed_plan.c, keyed_subplan.c).  The executor then claims the key before the
 * plan's first step, and either runs the plan or sends the stored rows in its place (keyed_run.c).
 */
#ifndef IDEMPOTENCY_KEYED_H
#define IDEMPOTENCY_KEYED_H

#include "nodes/params.h"
#include "nodes/parsenodes.h"
#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"
#include "utils/jsonb.h"
#include "utils/uuid.h"

#include "compat.h"

enum
{
	KEYED_ARG_REQUEST = 2,
	KEYED_ARG_WAIT,
	KEYED_ARG_TTL,
	KEYED_ARG_EXPECT_ROWS,
	KEYED_ARG_COUNT
};

/* How the call's arguments use one parameter of the statement, or one variable of a function. */
typedef struct ArgumentParam
{
	int location; /* in the source text, or 0 if they don't use it */
	bool is_row;
	bool only_here;		 /* the rest of the statement's text does not name it */
	bool seen_elsewhere; /* the rest of its tree uses it, and the key does not give its value */
} ArgumentParam;

/* What a plan remembers of its call.  It is a flat varlena, so that a plan can be copied. */
typedef struct KeyedCall
{
	int32 vl_len_;
	Oid function;
	int column;		  /* its position in RETURNING, from 1, or 0 if it is in WHERE */
	bool uses_cursor; /* WHERE CURRENT OF */
	NameData target_schema;
	NameData target_name;

	/*
	 * Offsets in the source text: of the call, and the lowest and highest in its arguments.  One
	 * outside the call's parentheses shows that the planner has put something in place of a column.
	 */
	int location;
	int lowest_location;
	int highest_location;

	/* keyed_read_text sets these two, and only_here. */
	bool text_is_read;
	pg_uuid_t text_digest;

	int param_count;
	ArgumentParam params[FLEXIBLE_ARRAY_MEMBER]; /* $1 is the first */
} KeyedCall;

/* The reasons for a refusal that more than one file gives. */
#define KEYED_MISPLACED \
	"The call is neither a top-level AND term of the WHERE of an UPDATE or DELETE, nor an item " \
	"of the statement's RETURNING."
#define KEYED_CALLED_TWICE "The statement has more than one call."
#define KEYED_ARGUMENT_VARIES "The call's arguments have a column or a subquery."
#define KEYED_NO_SOURCE "The call has no source text, as in a view or a BEGIN ATOMIC function."
#define KEYED_OTHER_PLANNER "Another extension has taken over the statement's plan."

/* keyed_place.c.  Raises 0A000, with "reason" as its detail. */
compat_noreturn extern void keyed_refuse(const char *reason);

/* Whether a statement calls keyed anywhere. */
extern bool keyed_is_called(Query *statement);

/* Describes a statement's one call, or raises 0A000 if the statement cannot be protected. */
extern KeyedCall *keyed_describe(Query *statement);

/* Moves a call in WHERE to the front, so that the planner meets it before any constant false. */
extern void keyed_move_first(Query *statement);

/* keyed_plan.c.  Installs the hooks of the parser and the planner, once for each process. */
extern void keyed_plan_init(void);

/* keyed_subplan.c.  Lets the server read such plans back from text, once for each process. */
extern void keyed_subplan_init(void);

/* Leaves a call and its arguments' expressions in the plan that is being made. */
extern void keyed_add_subplan(PlannerInfo *root, KeyedCall *call, List *arguments);

/* The call in a plan's subplans, or NULL.  Sets "arguments", unless that is NULL. */
extern KeyedCall *keyed_call_of(const List *subplans, const List **arguments);

/* keyed_request.c.  Digests the text of the statement that "plan" was made from. */
extern void keyed_read_text(KeyedCall *call, const PlannedStmt *plan, const char *source);

/* The digest of "request" if there is one, and otherwise of the text and the parameters. */
extern pg_uuid_t *keyed_digest(const KeyedCall *call, Jsonb *request, ParamListInfo params);

/* The statement's text and its parameters, for the policy keep_request. */
extern Jsonb *keyed_request_to_keep(const KeyedCall *call, const QueryDesc *query);

/* keyed_run.c.  Installs the executor hooks, once for each process. */
extern void keyed_run_init(void);

#endif
