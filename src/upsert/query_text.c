/*
 * query_text.c
 *	  The SQL of a query.
 *
 * Every name is quoted, every table, type and operator is qualified, and no
 * value is in the text.  The form for one row is what Citus can route to a
 * single shard, so it calls no function that is not immutable.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "upsert/amount.h"
#include "upsert/query_internal.h"

typedef struct QueryText
{
	StringInfoData sql;
	const Target *target;
	const QueryForm *form;
	const RowQuery *query;
	const char *alias;
	int params;
	int inputs_used;
	List **trees;
	const char *next_condition; /* the word before it */
} QueryText;

int
query_input_count(const QueryForm *form)
{
	return query_matched_parts(&form->query) - bms_num_members(form->null_parts) +
		   bms_num_members(form->query.written);
}

/* The function that picks between a column's stored and given values, or NULL for a sum. */
static const char *
picker(const RowQuery *query, const Column *column)
{
	if (bms_is_member(column->number, query->lowered))
		return "LEAST";
	return bms_is_member(column->number, query->raised) ? "GREATEST" : NULL;
}

static QueryInput
written_input(const RowQuery *query, const Column *column)
{
	if (query->kind != QUERY_ADD)
		return (QueryInput){column->type, column->typmod, column->collation};
	if (picker(query, column) != NULL)
		return (QueryInput){column->base_type, -1, column->collation};
	return (QueryInput){amount_delta_type(column), -1, InvalidOid};
}

QueryInput *
query_inputs(const Target *target, const QueryForm *form)
{
	const RowQuery *query = &form->query;
	QueryInput *inputs = palloc(query_input_count(form) * sizeof(QueryInput));
	int count = 0;

	for (int i = 0; i < query_matched_parts(query); i++)
		if (!bms_is_member(i, form->null_parts))
			inputs[count++] = (QueryInput){query->identifier->parts[i].type, -1,
										   query->identifier->parts[i].collation};
	foreach_column (number, query->written)
		inputs[count++] = written_input(query, target_column(target, number));
	return inputs;
}

static bool
has_callers_condition(const QueryForm *form)
{
	return form->query.within != NULL && form->query.within->condition != NULL;
}

const char *
query_alias(const Target *target, const QueryForm *form)
{
	return has_callers_condition(form) ? target_name(target) : "t";
}

/* A Row's input, counted from 0. */
static char *
input(const QueryText *out, int n)
{
	if (out->form->many)
		return psprintf("\"" GIVEN_ROWS "\".\"" GIVEN_VALUE "\"", n + 1);
	return psprintf("$%d", out->params - query_input_count(out->form) + n + 1);
}

/* The input for the next "written" column. */
static char *
written(QueryText *out, const Column *column)
{
	int matched = query_matched_parts(out->query) - bms_num_members(out->form->null_parts);

	return input(out, matched + out->inputs_used++);
}

static char *
stored(QueryText *out, const Column *column)
{
	return psprintf("%s.%s", out->alias, quote_identifier(column->name));
}

static char *
bare(QueryText *out, const Column *column)
{
	return pstrdup(quote_identifier(column->name));
}

static char *
placeholder(QueryText *out, const Expression *expression)
{
	*out->trees = lappend(*out->trees, expression->tree);
	return psprintf("$%d", out->params + list_length(*out->trees));
}

/* Operators are looked up by exact type, so that none made for a domain can step in. */
static char *
without_domain(char *value, Oid type, Oid base_type)
{
	if (type == base_type)
		return value;
	return psprintf("%s::%s", value,
					format_type_extended(base_type, -1,
										 FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
}

static char *
assignment(QueryText *out, const Column *column)
{
	return psprintf("%s = %s", bare(out, column), written(out, column));
}

static char *
addition(QueryText *out, const Column *column)
{
	bool is_float = column->base_type == FLOAT4OID || column->base_type == FLOAT8OID;
	const char *pick = picker(out->query, column);

	/* These look no operator up by name, and use the column's collation by themselves. */
	if (pick != NULL)
		return psprintf("%s = %s(%s, %s)", bare(out, column), pick, stored(out, column),
						written(out, column));
	return psprintf(is_float ? "%s = idempotency._add_exactly(COALESCE(%s, '0'), %s)"
							 : "%s = COALESCE(%s, '0') OPERATOR(pg_catalog.+) %s",
					bare(out, column),
					without_domain(stored(out, column), column->type, column->base_type),
					written(out, column));
}

static void
write_list(QueryText *out, const char *before, const Bitmapset *columns,
		   char *(*item)(QueryText *, const Column *) )
{
	foreach_column (number, columns)
	{
		appendStringInfo(&out->sql, "%s%s", before, item(out, target_column(out->target, number)));
		before = ", ";
	}
}

static void
write_table(QueryText *out, const char *before)
{
	appendStringInfo(&out->sql, "%s %s%s", before, out->target->layout->sql_name,
					 has_callers_condition(out->form) ? "" : " AS t");
}

static void
write_collation(QueryText *out, Oid collation)
{
	HeapTuple tuple = SearchSysCache1(COLLOID, ObjectIdGetDatum(collation));
	Form_pg_collation form;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for collation %u", collation);
	form = (Form_pg_collation) GETSTRUCT(tuple);
	appendStringInfo(&out->sql, " COLLATE %s",
					 quote_qualified_identifier(get_namespace_name(form->collnamespace),
												NameStr(form->collname)));
	ReleaseSysCache(tuple);
}

static void
begin_condition(QueryText *out)
{
	appendStringInfoString(&out->sql, out->next_condition);
	out->next_condition = " AND ";
}

/* Compares a part with a value, or for NULL says that it is null. */
static void
write_comparison(QueryText *out, const ComparerPart *part, Oid operator_id, const char *value)
{
	const Column *column = part->column;
	Oid type = column != NULL ? column->type : exprType(part->expression.tree);
	char *own =
		without_domain(column != NULL ? stored(out, column) : placeholder(out, &part->expression),
					   type, part->type);

	begin_condition(out);
	if (value == NULL)
	{
		/* IS NULL would also be true of a composite value whose fields are all null. */
		appendStringInfo(&out->sql, "%s IS NOT DISTINCT FROM NULL", own);
		return;
	}
	generate_operator_clause(&out->sql, own, part->type, operator_id, value, part->type);
	if (OidIsValid(part->collation) &&
		(column == NULL || part->collation != column->collation || type != part->type))
		write_collation(out, part->collation);
}

static void
write_selection(QueryText *out, const Selection *within)
{
	if (within->condition != NULL)
	{
		/* The line ends, in case the condition ends in a comment. */
		begin_condition(out);
		appendStringInfo(&out->sql, "(%s\n)", within->condition);
		return;
	}
	for (int i = 0; i < within->values->identifier->count; i++)
		write_comparison(out, &within->values->identifier->parts[i],
						 within->values->identifier->parts[i].equals,
						 bms_is_member(i, out->form->null_parts_within) ? NULL
																		: psprintf("$%d", i + 1));
}

static void
write_bounds(QueryText *out, const Bounds *bounds)
{
	const Bitmapset *bounded = bms_union(bounds->fixed, bounds->between);
	int used = query_selection_params(out->query);

	foreach_column (i, bounded)
	{
		const ComparerPart *part = &out->query->identifier->parts[i];
		bool fixed = bms_is_member(i, bounds->fixed);

		write_comparison(out, part, fixed ? part->equals : part->at_least,
						 psprintf("$%d", used + 1));
		if (!fixed)
			write_comparison(out, part, part->at_most, psprintf("$%d", used + 2));
		used += 2;
	}
}

/* "joiner" is the word that adds the given rows to this kind of statement. */
static void
write_match(QueryText *out, const char *joiner)
{
	const Comparer *identifier = out->query->identifier;
	int used = 0;

	if (out->form->many)
		appendStringInfo(&out->sql, "%s \"" GIVEN_ROWS "\"", joiner);
	for (int i = 0; i < query_matched_parts(out->query); i++)
		write_comparison(out, &identifier->parts[i], identifier->parts[i].equals,
						 bms_is_member(i, out->form->null_parts) ? NULL : input(out, used++));
	write_bounds(out, &out->form->bounds);
	if (identifier->predicate.tree != NULL)
	{
		begin_condition(out);
		appendStringInfoString(&out->sql, placeholder(out, &identifier->predicate));
	}
	if (out->query->within != NULL)
		write_selection(out, out->query->within);
}

static void
write_select(QueryText *out)
{
	const char *place = "\"" GIVEN_ROWS "\".\"" GIVEN_PLACE "\"";

	appendStringInfo(&out->sql, "SELECT %s", out->form->many ? place : "0");
	write_list(out, ", ", out->query->returned, stored);
	write_table(out, " FROM");
	write_match(out, ",");
	if (out->query->kind == QUERY_SELECT_TWO)
		appendStringInfoString(&out->sql, " LIMIT 2");
	if (out->query->kind == QUERY_LOCK)
		appendStringInfo(&out->sql, "%s FOR NO KEY UPDATE OF %s",
						 out->form->many ? " ORDER BY 1" : "", out->alias);
}

/*
 * Without a list of columns every index arbitrates, which PostgreSQL refuses beside a
 * deferrable one.  query_executor.c takes those out of the plan, but not out of Citus's.
 */
static void
write_conflict_clause(QueryText *out)
{
	const Layout *layout = out->target->layout;
	const Comparer *identifier = out->query->identifier;

	appendStringInfoString(&out->sql, " ON CONFLICT");
	if (layout->distributed && layout->has_deferrable_index && OidIsValid(identifier->index) &&
		!identifier->deferrable)
	{
		for (int i = 0; i < identifier->count; i++)
			appendStringInfo(&out->sql, "%s(%s)", i == 0 ? " (" : ", ",
							 identifier->parts[i].column != NULL
								 ? bare(out, identifier->parts[i].column)
								 : placeholder(out, &identifier->parts[i].expression));
		appendStringInfoChar(&out->sql, ')');
		if (identifier->predicate.tree != NULL)
			appendStringInfo(&out->sql, " WHERE %s", placeholder(out, &identifier->predicate));
	}
	appendStringInfoString(&out->sql, " DO NOTHING");
}

/* An always-generated identity is the caller's to give only where it identifies the row. */
static bool
overrides_identity(const QueryText *out)
{
	bool overrides = false;

	foreach_column (number, out->query->written)
		if (target_column(out->target, number)->always_identity)
		{
			if (!bms_is_member(number, out->query->identifier->columns))
				return false;
			overrides = true;
		}
	return overrides;
}

static void
write_insert(QueryText *out)
{
	bool many = out->form->many;

	write_table(out, "INSERT INTO");
	write_list(out, " (", out->query->written, bare);
	appendStringInfoString(&out->sql, overrides_identity(out) ? ") OVERRIDING SYSTEM VALUE" : ")");
	write_list(out, many ? " SELECT " : " VALUES (", out->query->written, written);
	appendStringInfoString(&out->sql, many ? " FROM \"" GIVEN_ROWS "\"" : ")");
	if (query_may_conflict(out->query))
		write_conflict_clause(out);
}

char *
query_text(const Target *target, const QueryForm *form, int params, List **trees)
{
	const RowQuery *query = &form->query;
	QueryText out = {.target = target,
					 .form = form,
					 .query = query,
					 .alias = quote_identifier(query_alias(target, form)),
					 .params = params,
					 .trees = trees,
					 .next_condition = " WHERE "};

	initStringInfo(&out.sql);
	if (query_is_read(query))
	{
		write_select(&out);
		return out.sql.data;
	}

	if (query_is_insert(query))
		write_insert(&out);
	else if (query->kind == QUERY_DELETE)
	{
		write_table(&out, "DELETE FROM");
		write_match(&out, " USING");
	}
	else
	{
		write_table(&out, "UPDATE");
		write_list(&out, " SET ", query->written, query->kind == QUERY_ADD ? addition : assignment);
		write_match(&out, " FROM");
	}
	write_list(&out, " RETURNING ", query->returned, stored);
	return out.sql.data;
}
