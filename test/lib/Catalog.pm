# What the catalog says about the extension, as sorted lines that two databases can be compared by.
package Catalog;

use strict;
use warnings;

use Exporter qw(import);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

our @EXPORT_OK = qw($RELEASED $NEWEST version definitions privileges outside_dependencies same_lines);

our $RELEASED = '0.1.0';
our ($NEWEST) = slurp_file('idempotency.control') =~ /^default_version = '(.*)'/m;

# "parts" has the extension, its members, and what belongs to those, such as indexes and rules.
# "ours" leaves out TOAST tables and internal triggers, because their names hold OIDs.
my $OURS = <<~'SQL';
	SET search_path = pg_catalog;
	WITH RECURSIVE parts (class, id) AS (
	    SELECT tableoid, oid FROM pg_extension WHERE extname = 'idempotency'
	    UNION
	    SELECT classid, objid FROM pg_depend JOIN parts ON (refclassid, refobjid) = (class, id)
	    WHERE deptype <> 'n'),
	ours AS (
	    SELECT class, id, pg_describe_object(class, id, 0) AS label FROM parts
	    WHERE (pg_identify_object(class, id, 0)).schema IS DISTINCT FROM 'pg_toast'
	      AND (class, id) NOT IN (SELECT tableoid, oid FROM pg_trigger WHERE tgisinternal)),
	columns AS (
	    SELECT a.*, label || ', column ' || attname AS label,
	           rank() OVER (PARTITION BY attrelid ORDER BY attnum) AS place
	    FROM ours JOIN pg_attribute AS a ON (class, id) = ('pg_class'::regclass, attrelid)
	    WHERE attnum > 0 AND NOT attisdropped)
	SQL

# For each catalog, what defines its row "o".
my %DEFINITION = (
	pg_extension  => 'extversion, extnamespace::regnamespace, extowner::regrole, extrelocatable',
	pg_proc       => q{proowner::regrole, CASE WHEN prokind <> 'a' THEN pg_get_functiondef(o.oid) END},
	pg_class      => 'relowner::regrole, relkind, relpersistence, relam, reloptions, relreplident, '
	  . 'relrowsecurity, relforcerowsecurity, pg_get_indexdef(o.oid)',
	pg_rewrite    => 'pg_get_ruledef(o.oid), ev_enabled',
	pg_constraint => 'pg_get_constraintdef(o.oid)',
	pg_attrdef    => 'pg_get_expr(adbin, adrelid)',
	pg_trigger    => 'pg_get_triggerdef(o.oid), tgenabled',
	pg_policy     => 'polcmd, polpermissive, polroles::regrole[], pg_get_expr(polqual, polrelid), '
	  . 'pg_get_expr(polwithcheck, polrelid)',
	pg_type => 'typowner::regrole, typtype, format_type(typbasetype, typtypmod), typnotnull, typdefault, '
	  . 'ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = o.oid ORDER BY enumsortorder)',
);

sub lines
{
	my ($node, $database, @queries) = @_;
	my $union = join ' UNION ALL ', @queries;

	return [
		split /\n/,
		$node->safe_psql($database,
			"$OURS SELECT translate(line, E'\\n', ' ') FROM ($union) AS q (line) ORDER BY 1")
	];
}

sub rows_of
{
	my ($catalog) = @_;
	return "ours JOIN $catalog AS o ON (class, id) = (o.tableoid, o.oid)";
}

sub version
{
	my ($node, $database) = @_;
	return $node->safe_psql($database, q{SELECT extversion FROM pg_extension WHERE extname = 'idempotency'});
}

# Every object with its definition and comment, and the tables that pg_dump is to save.
sub definitions
{
	my ($node, $database) = @_;
	my @objects = map { "SELECT label || ': ' || ROW($DEFINITION{$_}) FROM " . rows_of($_) } keys %DEFINITION;

	return lines($node, $database, @objects, <<~'SQL');
		SELECT label FROM ours
		UNION ALL
		SELECT label || ': ' || ROW(place, format_type(atttypid, atttypmod), attcollation::regcollation,
		                            attnotnull, attstorage, attcompression, attidentity, attgenerated)
		FROM columns
		UNION ALL
		SELECT label || ': ' || (to_jsonb(s) - 'seqrelid')::text
		FROM ours JOIN pg_sequence AS s ON (class, id) = ('pg_class'::regclass, seqrelid)
		UNION ALL
		SELECT 'comment on ' || pg_describe_object(class, id, objsubid) || ': ' || description
		FROM ours JOIN pg_description ON (class, id) = (classoid, objoid)
		UNION ALL
		SELECT format('dumped %s: %L', relation::regclass, condition)
		FROM pg_extension, unnest(extconfig, extcondition) AS u (relation, condition)
		WHERE extname = 'idempotency' AND relation IS NOT NULL
		SQL
}

# A line for each privilege, so the order of the grants makes no difference.
sub privileges
{
	my ($node, $database) = @_;
	return lines($node, $database, <<~"SQL");
		SELECT format('%s: %s to %s by %s%s', label, privilege_type,
		              CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
		              grantor::regrole, CASE WHEN is_grantable THEN ' with grant option' END)
		FROM (SELECT label, coalesce(proacl, acldefault('f', proowner)) FROM @{[ rows_of('pg_proc') ]}
		      UNION ALL
		      SELECT label, coalesce(typacl, acldefault('T', typowner)) FROM @{[ rows_of('pg_type') ]}
		      UNION ALL
		      SELECT label, coalesce(relacl, acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner))
		      FROM @{[ rows_of('pg_class') ]} WHERE relkind <> 'i'
		      UNION ALL
		      SELECT label, attacl FROM columns
		      UNION ALL
		      SELECT 'the schema', coalesce(nspacl, acldefault('n', nspowner))
		      FROM pg_namespace WHERE nspname = 'idempotency') AS each_object (label, acl),
		     aclexplode(acl)
		SQL
}

# What the extension depends on, other than itself, its schema, PL/pgSQL and pg_catalog's objects.
sub outside_dependencies
{
	my ($node, $database) = @_;
	return lines($node, $database, <<~'SQL');
		SELECT DISTINCT pg_describe_object(class, id, 0) || ' needs ' || o.type || ' ' || o.identity
		FROM parts JOIN pg_depend ON (classid, objid) = (class, id),
		     pg_identify_object(refclassid, refobjid, 0) AS o
		WHERE (refclassid, refobjid) NOT IN (TABLE parts) AND o.schema IS DISTINCT FROM 'pg_catalog'
		  AND (o.type, o.identity) NOT IN (('schema', 'idempotency'), ('language', 'plpgsql'))
		SQL
}

# An assertion that shows just the lines that differ. Two empty lists fail it.
sub same_lines
{
	my ($got, $expected, $name) = @_;
	my %surplus;

	$surplus{$_}++ for @$got;
	$surplus{$_}-- for @$expected;
	my @differences = map { ($surplus{$_} > 0 ? 'extra: ' : 'missing: ') . $_ } grep { $surplus{$_} } sort keys %surplus;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return ok(@$expected && !@differences, $name) || diag(join "\n", @differences);
}

1;
