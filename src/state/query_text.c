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

#include "state/amount.h"
#include "state/query.h"

typedef struct Writer
{
	StringInfoData sql;
	const Target *target;
	const RowQuery *query;
	Bitmapset *inputs;
	bool many;
} Writer;

Bitmapset *
query_inputs(const RowQuery *query)
{
	return bms_union(query->key != NULL ? query->key->columns : NULL,
					 query->kind == QUERY_DELETE_KEYLESS ? NULL : query->written);
}

Oid
query_input_type(const RowQuery *query, const Column *column)
{
	if (query->kind == QUERY_ADD && bms_is_member(column->number, query->written))
		return amount_delta_type(column);
	return column->type;
}

static char *
input(const Writer *writer, const Column *column)
{
	if (writer->many)
		return psprintf("g.c%d", column->number);
	return psprintf("$%d", bms_member_index(writer->inputs, column->number) + 1);
}

static char *
stored(const Writer *writer, const Column *column)
{
	return psprintf("t.%s", quote_identifier(column->name));
}

static char *
bare(const Writer *writer, const Column *column)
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
assignment(const Writer *writer, const Column *column)
{
	return psprintf("%s = %s", bare(writer, column), input(writer, column));
}

static char *
addition(const Writer *writer, const Column *column)
{
	bool is_float = column->base_type == FLOAT4OID || column->base_type == FLOAT8OID;

	return psprintf(is_float ? "%s = idempotency._add_exactly(COALESCE(%s, '0'), %s)"
							 : "%s = COALESCE(%s, '0') OPERATOR(pg_catalog.+) %s",
					bare(writer, column), without_domain(stored(writer, column), column),
					input(writer, column));
}

/* IS NULL would also be true of a composite value whose fields are all null. */
static char *
null_test(const Writer *writer, const Column *column)
{
	return psprintf("%s IS NOT DISTINCT FROM NULL", stored(writer, column));
}

static void
write_list(Writer *writer, const char *before, const Bitmapset *columns,
		   char *(*item)(const Writer *, const Column *), const char *between)
{
	foreach_column (number, columns)
	{
		appendStringInfo(&writer->sql, "%s%s", before,
						 item(writer, target_column(writer->target, number)));
		before = between;
	}
}

static void
write_collation(Writer *writer, Oid collation)
{
	HeapTuple tuple = SearchSysCache1(COLLOID, ObjectIdGetDatum(collation));
	Form_pg_collation form;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for collation %u", collation);
	form = (Form_pg_collation) GETSTRUCT(tuple);
	appendStringInfo(&writer->sql, " COLLATE %s",
					 quote_qualified_identifier(get_namespace_name(form->collnamespace),
												NameStr(form->collname)));
	ReleaseSysCache(tuple);
}

/* "joiner" is the word that adds the given rows to this kind of statement. */
static void
write_match(Writer *writer, const char *joiner)
{
	const Key *key = writer->query->key;

	if (writer->many)
		appendStringInfo(&writer->sql, "%s " GIVEN_ROWS " g", joiner);
	for (int i = 0; i < key->count; i++)
	{
		const KeyPart *part = &key->parts[i];
		const Column *column = part->column;

		appendStringInfoString(&writer->sql, i == 0 ? " WHERE " : " AND ");
		generate_operator_clause(&writer->sql, without_domain(stored(writer, column), column),
								 column->base_type, part->equals,
								 without_domain(input(writer, column), column), column->base_type);
		if (OidIsValid(part->collation) &&
			(part->collation != column->collation || column->type != column->base_type))
			write_collation(writer, part->collation);
	}
}

static void
write_select(Writer *writer)
{
	StringInfo sql = &writer->sql;

	appendStringInfoString(sql, writer->many ? "SELECT g.place" : "SELECT 0");
	write_list(writer, ", ", writer->query->returned, stored, ", ");
	appendStringInfo(sql, " FROM %s t", writer->target->layout->sql_name);
	write_match(writer, ",");
	if (writer->query->kind == QUERY_SELECT_TWO)
		appendStringInfoString(sql, " LIMIT 2");
	if (writer->query->kind == QUERY_LOCK)
		appendStringInfo(sql, "%s FOR NO KEY UPDATE OF t", writer->many ? " ORDER BY g.place" : "");
}

/*
 * Two callers that create the same row can first collide in any unique index,
 * so every index arbitrates where PostgreSQL allows it.  It does not beside a
 * deferrable index, which a partition may have without its parent's knowing.
 */
static void
write_conflict_clause(Writer *writer)
{
	const Key *key = writer->query->key;
	Form_pg_class class = writer->target->relation->rd_rel;

	if (class->relkind == RELKIND_RELATION && !writer->target->layout->has_deferrable_index &&
		!class->relrowsecurity && !class->relhasrules)
		appendStringInfoString(&writer->sql, " ON CONFLICT DO NOTHING");
	else if (key != NULL)
	{
		write_list(writer, " ON CONFLICT (", key->columns, bare, ", ");
		appendStringInfoString(&writer->sql, ") DO NOTHING");
	}
}

static void
write_insert(Writer *writer)
{
	const RowQuery *query = writer->query;

	appendStringInfo(&writer->sql, "INSERT INTO %s AS t", writer->target->layout->sql_name);
	write_list(writer, " (", query->written, bare, ", ");
	write_list(writer, writer->many ? ") SELECT " : ") VALUES (", query->written, input, ", ");
	appendStringInfoString(&writer->sql, writer->many ? " FROM " GIVEN_ROWS " g" : ")");
	if (query->kind == QUERY_INSERT_UNLESS_TAKEN)
		write_conflict_clause(writer);
}

char *
query_text(const Target *target, const RowQuery *query, bool many)
{
	Writer writer = {.target = target, .query = query, .inputs = query_inputs(query), .many = many};

	initStringInfo(&writer.sql);
	switch (query->kind)
	{
		case QUERY_SELECT:
		case QUERY_SELECT_TWO:
		case QUERY_LOCK:
			write_select(&writer);
			return writer.sql.data;
		case QUERY_INSERT:
		case QUERY_INSERT_UNLESS_TAKEN:
			write_insert(&writer);
			break;
		case QUERY_UPDATE:
		case QUERY_ADD:
			appendStringInfo(&writer.sql, "UPDATE %s t", target->layout->sql_name);
			write_list(&writer, " SET ", query->written,
					   query->kind == QUERY_ADD ? addition : assignment, ", ");
			write_match(&writer, " FROM");
			break;
		case QUERY_DELETE:
		case QUERY_DELETE_KEYLESS:
			appendStringInfo(&writer.sql, "DELETE FROM %s t", target->layout->sql_name);
			write_match(&writer, " USING");
			if (query->kind == QUERY_DELETE_KEYLESS)
			{
				write_list(&writer, " AND (", query->written, null_test, " OR ");
				appendStringInfoChar(&writer.sql, ')');
			}
			break;
	}
	write_list(&writer, " RETURNING ", query->returned, stored, ", ");
	return writer.sql.data;
}
