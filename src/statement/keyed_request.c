/*
 * keyed_request.c
 *	  The digest of a keyed statement's request.
 *
 * It is stored data, so this format never changes.  keys/digest.c says how each part is written.
 *
 *	 with "request"	 the target's schema, its name, and the request
 *	 without		 the text's digest, and each parameter in its text form (text_form.h) or as null
 *	 the text		 the target's schema, its name, and each token as one string: a TokenKind's
 *					 letter, and then its spelling
 *
 * Tokens are used, since a parse tree differs between server versions.  So does the list of
 * keywords, which are therefore words like any other.  The call with all its arguments is one
 * token.  A parameter that only the call uses is left out, and the later ones are renumbered.
 */
#include "postgres.h"

#include "parser/scanner.h"

#include "common/json_object.h"
#include "keys/keys.h"
#include "statement/keyed.h"
#include "statement/text_form.h"

/* The scanner's codes.  parser/scanner.h promises these numbers, but no header names them. */
enum
{
	CODE_IDENT = 258,
	CODE_UIDENT,
	CODE_FCONST,
	CODE_SCONST,
	CODE_USCONST,
	CODE_BCONST,
	CODE_XCONST,
	CODE_OP,
	CODE_ICONST,
	CODE_PARAM,
	CODE_TYPECAST,
	CODE_DOT_DOT,
	CODE_COLON_EQUALS,
	CODE_EQUALS_GREATER,
	CODE_LESS_EQUALS,
	CODE_GREATER_EQUALS,
	CODE_NOT_EQUALS
};

typedef enum TokenKind
{
	TOKEN_WORD = 'w',			/* in lower case */
	TOKEN_QUOTED_NAME = 'q',	/* without its quotes */
	TOKEN_UNICODE_NAME = 'Q',	/* the same for U&"...", with its escapes */
	TOKEN_STRING = 's',			/* its value, however it was quoted */
	TOKEN_UNICODE_STRING = 'S', /* U&'...', with its escapes */
	TOKEN_BITS = 'b',			/* "b" or "x", and its digits */
	TOKEN_NUMBER = 'n',			/* a 32-bit integer in decimal, and any other as written */
	TOKEN_SYMBOL = 'o',			/* an operator or punctuation, with != as <> */
	TOKEN_PARAM = 'p',			/* its new number, in decimal */
	TOKEN_CALL = 'k'			/* no spelling */
} TokenKind;

typedef struct Token
{
	TokenKind kind;
	int location;
	const char *spelling; /* NULL for an integer or a parameter */
	int number;
} Token;

/* A statement's tokens.  Each range leaves out its end. */
typedef struct Statement
{
	Token *start;
	Token *call;
	Token *call_end;
	Token *end;
} Statement;

static Token
make_token(int code, const core_YYSTYPE *value, const char *written)
{
	switch (code)
	{
		case CODE_IDENT:
			return (Token){*written == '"' ? TOKEN_QUOTED_NAME : TOKEN_WORD,
						   .spelling = value->str};
		case CODE_UIDENT:
			return (Token){TOKEN_UNICODE_NAME, .spelling = value->str};
		case CODE_SCONST:
			return (Token){TOKEN_STRING, .spelling = value->str};
		case CODE_USCONST:
			return (Token){TOKEN_UNICODE_STRING, .spelling = value->str};
		case CODE_BCONST:
		case CODE_XCONST:
			return (Token){TOKEN_BITS, .spelling = value->str};
		case CODE_FCONST:
			return (Token){TOKEN_NUMBER, .spelling = value->str};
		case CODE_ICONST:
			return (Token){TOKEN_NUMBER, .number = value->ival};
		case CODE_PARAM:
			return (Token){TOKEN_PARAM, .number = value->ival};
		case CODE_OP:
			return (Token){TOKEN_SYMBOL, .spelling = value->str};
		case CODE_NOT_EQUALS:
			return (Token){TOKEN_SYMBOL, .spelling = "<>"};
		default:
			/* A character is its own code, and the remaining codes are for pairs such as "::". */
			return (Token){TOKEN_SYMBOL, .spelling = pnstrdup(written, code < CODE_IDENT ? 1 : 2)};
	}
}

static const char *
statement_text(const PlannedStmt *plan, const char *source)
{
	source += Max(plan->stmt_location, 0);
	return plan->stmt_len > 0 ? pnstrdup(source, plan->stmt_len) : source;
}

/* Scans the statement that has the call.  Under EXPLAIN, the plan's bounds take in others too. */
static Statement
scan(const PlannedStmt *plan, const char *source, int call_location)
{
	static const ScanKeywordList no_keywords = {0};
	int offset = Max(plan->stmt_location, 0);
	const char *text = statement_text(plan, source);
	core_yy_extra_type state;
	core_yyscan_t scanner = scanner_init(text, &state, &no_keywords, NULL);
	Size capacity = 32;
	Size count = 0;
	Token *tokens = palloc(capacity * sizeof(Token));
	core_YYSTYPE value;
	YYLTYPE location;
	int code;

	/* The parser has given this warning already. */
	state.escape_string_warning = false;
	while ((code = core_yylex(&value, &location, scanner)) != 0)
	{
		CHECK_FOR_INTERRUPTS();
		if (code == ';' && offset + location > call_location)
			break;
		if (count == capacity)
		{
			capacity *= 2;
			tokens = repalloc_huge(tokens, capacity * sizeof(Token));
		}
		tokens[count] = make_token(code, &value, text + location);
		tokens[count].location = offset + location;
		count = code == ';' ? 0 : count + 1;
	}
	scanner_finish(scanner);
	return (Statement){.start = tokens, .end = tokens + count};
}

static bool
is(const Token *token, TokenKind kind, const char *spelling)
{
	return token->kind == kind && strcmp(token->spelling, spelling) == 0;
}

static int
compare_location(const void *location, const void *token)
{
	return *(const int *) location - ((const Token *) token)->location;
}

static Token *
token_at(const Statement *statement, int location)
{
	Token *token = bsearch(&location, statement->start, statement->end - statement->start,
						   sizeof(Token), compare_location);

	if (token == NULL)
		keyed_refuse(KEYED_NO_SOURCE);
	return token;
}

/* The parenthesis that closes the first one from "token" on. */
static Token *
closing_parenthesis(const Statement *statement, Token *token)
{
	for (int depth = 0; token < statement->end; token++)
		if (is(token, TOKEN_SYMBOL, "("))
			depth++;
		else if (is(token, TOKEN_SYMBOL, ")") && --depth == 0)
			return token;
	keyed_refuse(KEYED_NO_SOURCE);
}

static bool
begins_statement(const Token *token)
{
	static const char *const words[] = {"with", "insert", "update", "delete", "merge"};

	for (size_t i = 0; i < lengthof(words); i++)
		if (is(token, TOKEN_WORD, words[i]))
			return true;
	return false;
}

/* Leaves out a PREPARE, EXPLAIN or COPY around the statement. */
static void
unwrap(Statement *statement)
{
	if (is(statement->start, TOKEN_WORD, "copy"))
		statement->end = closing_parenthesis(statement, statement->start);

	/* Its name may be "update", and its types may include "time with time zone". */
	if (is(statement->start, TOKEN_WORD, "prepare"))
		while (statement->start < statement->call && !is(statement->start, TOKEN_WORD, "as"))
			statement->start++;
	while (statement->start < statement->call && !begins_statement(statement->start))
		statement->start++;
}

static bool
is_name(const Token *token)
{
	return token->kind == TOKEN_WORD || token->kind == TOKEN_QUOTED_NAME ||
		   token->kind == TOKEN_UNICODE_NAME;
}

static bool
is_outside_call(const Statement *statement, const Token *token)
{
	return token < statement->call || token >= statement->call_end;
}

static bool
is_named_outside_call(const Statement *statement, const Token *name)
{
	CHECK_FOR_INTERRUPTS();
	for (const Token *token = statement->start; token < statement->end; token++)
		if (is_outside_call(statement, token) && is_name(token) &&
			strcmp(token->spelling, name->spelling) == 0)
			return true;
	return false;
}

/*
 * Whether the variable of a function at "name" may also be used outside the call.  "a.b" is
 * the variable "b" of the block "a".  If the variable is a row, it may also be "a" with its field.
 */
static bool
variable_is_shared(const Statement *statement, const Token *name, bool is_row)
{
	for (; name + 2 < statement->call_end && is(name + 1, TOKEN_SYMBOL, ".") && is_name(name + 2);
		 name += 2)
		if (is_row && is_named_outside_call(statement, name))
			return true;
	return is_named_outside_call(statement, name);
}

/*
 * Finds the parameters that only the call uses.  The text decides and not the parse tree,
 * because in a session's first statement the planner has already folded values into that.
 */
static void
find_own_params(const Statement *statement, KeyedCall *call)
{
	for (int i = 0; i < call->param_count; i++)
	{
		ArgumentParam *param = &call->params[i];
		const Token *token = param->location > 0 ? token_at(statement, param->location) : NULL;

		param->only_here = token != NULL &&
						   !(is_name(token) && variable_is_shared(statement, token, param->is_row));
	}
	for (const Token *token = statement->start; token < statement->end; token++)
		if (token->kind == TOKEN_PARAM && is_outside_call(statement, token) && token->number > 0 &&
			token->number <= call->param_count)
			call->params[token->number - 1].only_here = false;
}

/* So that an argument more or less in the call does not change the rest of the statement. */
static void
renumber_params(const Statement *statement, const KeyedCall *call)
{
	int *left_out = palloc0((call->param_count + 1) * sizeof(int)); /* among the first n */

	for (int n = 1; n <= call->param_count; n++)
		left_out[n] = left_out[n - 1] + (call->params[n - 1].only_here ? 1 : 0);
	for (Token *token = statement->start; token < statement->end; token++)
		if (token->kind == TOKEN_PARAM && token->number > 0)
			token->number -= left_out[Min(token->number, call->param_count)];
}

static void
begin_with_target(const KeyedCall *call)
{
	digest_begin();
	digest_add_text(NameStr(call->target_schema), (int) strlen(NameStr(call->target_schema)));
	digest_add_text(NameStr(call->target_name), (int) strlen(NameStr(call->target_name)));
}

static pg_uuid_t *
digest_tokens(const Statement *statement, const KeyedCall *call)
{
	StringInfoData part;

	initStringInfo(&part);
	begin_with_target(call);
	for (const Token *token = statement->start; token < statement->end;
		 token = token == statement->call ? statement->call_end : token + 1)
	{
		resetStringInfo(&part);
		appendStringInfoChar(&part, (char) token->kind);
		if (token->spelling != NULL)
			appendStringInfoString(&part, token->spelling);
		else
			appendStringInfo(&part, "%d", token->number);
		digest_add_text(part.data, part.len);
	}
	return digest_end();
}

void
keyed_read_text(KeyedCall *call, const PlannedStmt *plan, const char *source)
{
	Statement statement = scan(plan, source, call->location);

	statement.call = token_at(&statement, call->location);
	statement.call_end = closing_parenthesis(&statement, statement.call) + 1;

	/* The planner had put a subquery's expression in place of its column, before we could look. */
	if (call->lowest_location < call->location ||
		call->highest_location > statement.call_end[-1].location)
		keyed_refuse(KEYED_ARGUMENT_VARIES);

	unwrap(&statement);
	find_own_params(&statement, call);
	renumber_params(&statement, call);
	*statement.call = (Token){TOKEN_CALL, .spelling = ""};
	call->text_digest = *digest_tokens(&statement, call);
	call->text_is_read = true;
}

/* Whether parameter i is part of the request.  Sets "value" to its text form, or to NULL. */
static inline bool
read_param(const KeyedCall *call, ParamListInfo params, int i, const char **value)
{
	ParamExternData fetched;
	const ParamExternData *param;

	if (i < call->param_count && call->params[i].only_here)
		return false;
	param = params->paramFetch != NULL ? params->paramFetch(params, i + 1, false, &fetched)
									   : &params->params[i];

	/* PL/pgSQL offers all its variables, but gives a type only to those that are used. */
	if (!OidIsValid(param->ptype))
		return false;
	*value = NULL;
	if (!param->isnull)
	{
		int settings = text_form_begin_writing(text_form_needs(param->ptype));

		*value = text_form_write(param->ptype, param->value);
		text_form_end(settings);
	}
	return true;
}

/* Refuses a statement whose text and values could be the same for two different requests. */
static void
require_evident_request(const KeyedCall *call)
{
	if (call->uses_cursor)
		keyed_refuse("WHERE CURRENT OF does not say which row is meant, so pass a request.");
	for (int i = 0; i < call->param_count; i++)
		if (call->params[i].only_here && call->params[i].seen_elsewhere)
			keyed_refuse("A variable has one name in the call and another in the rest of the "
						 "statement. Use one name, or pass a request.");
}

pg_uuid_t *
keyed_digest(const KeyedCall *call, Jsonb *request, ParamListInfo params)
{
	if (request != NULL)
	{
		begin_with_target(call);
		digest_add_json(&request->root);
		return digest_end();
	}

	require_evident_request(call);
	digest_begin();
	digest_add_digest(&call->text_digest);
	for (int i = 0; params != NULL && i < params->numParams; i++)
	{
		const char *value;

		if (!read_param(call, params, i, &value))
			continue;
		if (value != NULL)
			digest_add_text(value, (int) strlen(value));
		else
			digest_add_null();
	}
	return digest_end();
}

Jsonb *
keyed_request_to_keep(const KeyedCall *call, const QueryDesc *query)
{
	JsonbParseState *builder = NULL;

	(void) pushJsonbValue(&builder, WJB_BEGIN_OBJECT, NULL);
	json_push_string(&builder, WJB_KEY, "statement");
	json_push_string(&builder, WJB_VALUE, statement_text(query->plannedstmt, query->sourceText));
	json_push_string(&builder, WJB_KEY, "params");
	(void) pushJsonbValue(&builder, WJB_BEGIN_ARRAY, NULL);
	for (int i = 0; query->params != NULL && i < query->params->numParams; i++)
	{
		const char *value;

		if (!read_param(call, query->params, i, &value))
			continue;
		if (value != NULL)
			json_push_string(&builder, WJB_ELEM, value);
		else
			(void) pushJsonbValue(&builder, WJB_ELEM, &(JsonbValue){.type = jbvNull});
	}
	(void) pushJsonbValue(&builder, WJB_END_ARRAY, NULL);
	return JsonbValueToJsonb(pushJsonbValue(&builder, WJB_END_OBJECT, NULL));
}
