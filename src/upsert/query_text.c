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
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "upsert/amount.h"
#include "upsert/query.h"

typedef struct QueryText
{
	StringInfoData sql;
	const Target *target;
	const RowQuery *query;
	Bitmapset *inputs;
	bool many;
} QueryText;

Bitmapset *
query_inputs(const RowQuery *query)
{
	return bms_union(query->identifier != NULL ? query->identifier->columns : NULL,
					 query->kind == QUERY_DELETE_UNIDENTIFIED ? NULL : query->written);
}

Oid
query_input_type(const RowQuery *query, const Column *column)
{
	if (query->kind == QUERY_ADD && bms_is_member(column->number, query->written))
		return amount_delta_type(column);
	return column->type;
}

static char *
input(const QueryText *out, const Column *column)
{
	if (out->many)
		return psprintf("g.c%d", column->number);
	return psprintf("$%d", bms_member_index(out->inputs, column->number) + 1);
}

static char *
stored(const QueryText *out, const Column *column)
{
	return psprintf("t.%s", quote_identifier(column->name));
}

static char *
bare(const QueryText *out, const Column *column)
{
	return pstrdup(quote_identifier(column->name));
}

/* Operators are looked up by exact type, so that none made for a domain can step in. */
static char *
without_domain(char *value, const Column *column)
{
	if (column->type == column->base_type)
		return value;
	return psprintf("%s::%s", value,
					format_type_extended(column->base_type, -1,
										 FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
}

static char *
assignment(const QueryText *out, const Column *column)
{
	return psprintf("%s = %s", bare(out, column), input(out, column));
}

static char *
addition(const QueryText *out, const Column *column)
{
	bool is_float = column->base_type == FLOAT4OID || column->base_type == FLOAT8OID;

	return psprintf(is_float ? "%s = idempotency._add_exactly(COALESCE(%s, '0'), %s)"
							 : "%s = COALESCE(%s, '0') OPERATOR(pg_catalog.+) %s",
					bare(out, column), without_domain(stored(out, column), column),
					input(out, column));
}

/* IS NULL would also be true of a composite value whose fields are all null. */
static char *
null_test(const QueryText *out, const Column *column)
{
	return psprintf("%s IS NOT DISTINCT FROM NULL", stored(out, column));
}

static void
write_list(QueryText *out, const char *before, const Bitmapset *columns,
		   char *(*item)(const QueryText *, const Column *), const char *between)
{
	foreach_column (number, columns)
	{
		appendStringInfo(&out->sql, "%s%s", before, item(out, target_column(out->target, number)));
		before = between;
	}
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

/* "joiner" is the word that adds the given rows to this kind of statement. */
static void
write_match(QueryText *out, const char *joiner)
{
	const Comparer *identifier = out->query->identifier;

	if (out->many)
		appendStringInfo(&out->sql, "%s " GIVEN_ROWS " g", joiner);
	for (int i = 0; i < identifier->count; i++)
	{
		const ComparerPart *part = &identifier->parts[i];
		const Column *column = part->column;

		appendStringInfoString(&out->sql, i == 0 ? " WHERE " : " AND ");
		generate_operator_clause(&out->sql, without_domain(stored(out, column), column),
								 column->base_type, part->equals,
								 without_domain(input(out, column), column), column->base_type);
		if (OidIsValid(part->collation) &&
			(part->collation != column->collation || column->type != column->base_type))
			write_collation(out, part->collation);
	}
}

static void
write_select(QueryText *out)
{
	StringInfo sql = &out->sql;

	appendStringInfoString(sql, out->many ? "SELECT g.place" : "SELECT 0");
	write_list(out, ", ", out->query->returned, stored, ", ");
	appendStringInfo(sql, " FROM %s t", out->target->layout->sql_name);
	write_match(out, ",");
	if (out->query->kind == QUERY_SELECT_TWO)
		appendStringInfoString(sql, " LIMIT 2");
	if (out->query->kind == QUERY_LOCK)
		appendStringInfo(sql, "%s FOR NO KEY UPDATE OF t", out->many ? " ORDER BY g.place" : "");
}

/*
 * Two callers that create the same row can first collide in any unique index,
 * so every index arbitrates where PostgreSQL allows it.  It does not beside a
 * deferrable index, which a partition may have without its parent's knowing.
 */
static void
write_conflict_clause(QueryText *out)
{
	const Comparer *identifier = out->query->identifier;
	Form_pg_class class = out->target->relation->rd_rel;

	if (class->relkind == RELKIND_RELATION && !out->target->layout->has_deferrable_index &&
		!class->relrowsecurity && !class->relhasrules)
		appendStringInfoString(&out->sql, " ON CONFLICT DO NOTHING");
	else if (identifier != NULL)
	{
		write_list(out, " ON CONFLICT (", identifier->columns, bare, ", ");
		appendStringInfoString(&out->sql, ") DO NOTHING");
	}
}

static void
write_insert(QueryText *out)
{
	const RowQuery *query = out->query;

	appendStringInfo(&out->sql, "INSERT INTO %s AS t", out->target->layout->sql_name);
	write_list(out, " (", query->written, bare, ", ");
	write_list(out, out->many ? ") SELECT " : ") VALUES (", query->written, input, ", ");
	appendStringInfoString(&out->sql, out->many ? " FROM " GIVEN_ROWS " g" : ")");
	if (query->kind == QUERY_INSERT_UNLESS_TAKEN)
		write_conflict_clause(out);
}

char *
query_text(const Target *target, const RowQuery *query, bool many)
{
	QueryText out = {.target = target, .query = query, .inputs = query_inputs(query), .many = many};

	initStringInfo(&out.sql);
	switch (query->kind)
	{
		case QUERY_SELECT:
		case QUERY_SELECT_TWO:
		case QUERY_LOCK:
			write_select(&out);
			return out.sql.data;
		case QUERY_INSERT:
		case QUERY_INSERT_UNLESS_TAKEN:
			write_insert(&out);
			break;
		case QUERY_UPDATE:
		case QUERY_ADD:
			appendStringInfo(&out.sql, "UPDATE %s t", target->layout->sql_name);
			write_list(&out, " SET ", query->written,
					   query->kind == QUERY_ADD ? addition : assignment, ", ");
			write_match(&out, " FROM");
			break;
		case QUERY_DELETE:
		case QUERY_DELETE_UNIDENTIFIED:
			appendStringInfo(&out.sql, "DELETE FROM %s t", target->layout->sql_name);
			write_match(&out, " USING");
			if (query->kind == QUERY_DELETE_UNIDENTIFIED)
			{
				write_list(&out, " AND (", query->written, null_test, " OR ");
				appendStringInfoChar(&out.sql, ')');
			}
			break;
	}
	write_list(&out, " RETURNING ", query->returned, stored, ", ");
	return out.sql.data;
}
