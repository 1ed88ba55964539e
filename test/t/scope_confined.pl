# A confined role calls every function and reads every table and view that the catalog lists, private
# ones too, and aims each at another tenant's keys. It gets the same answers from a database that has
# those keys as from one that never had them, so it learns nothing. Nor does it change them.
use strict;
use warnings;

use Session;
use Test::More;
use TestNode qw(start_node);

my $node = start_node('confined', preload => 1, conf => <<~'CONF');
	search_path = 'public, idempotency'
	idempotency.purge_interval = '1000 years'
	autovacuum = off
	CONF

# Each call is rolled back, after a look at whether it has changed what the role can't see.
$node->safe_psql('postgres', <<~'SQL');
	CREATE ROLE tenant LOGIN;
	CREATE ROLE victim;
	SELECT grant_scope('tenant', 'shop/own'), submit('shop/own', 'task');
	CREATE TABLE target (id integer PRIMARY KEY, total integer);
	INSERT INTO target VALUES (1, 0);
	GRANT ALL ON target TO tenant;

	CREATE FUNCTION others() RETURNS text LANGUAGE sql SECURITY DEFINER AS $$
		SELECT md5(string_agg(query_to_xml(format('SELECT t::text FROM %s AS t WHERE t::text !~ ''shop/own'' ORDER BY 1',
		                                          oid::regclass), false, false, '')::text, '' ORDER BY relname))
		FROM pg_class WHERE relnamespace = 'idempotency'::regnamespace AND relkind = 'r' $$;

	CREATE FUNCTION try(call text) RETURNS text LANGUAGE plpgsql AS $$
	DECLARE
		earlier constant text = others();
		answer text = '';
		found record;
		detail text;
		hint text;
	BEGIN
		FOR found IN EXECUTE call LOOP
			answer = answer || found::text;
		END LOOP;
		RAISE '%', CASE WHEN others() = earlier THEN answer ELSE 'CHANGED' END USING ERRCODE = 'ANSWR';
	EXCEPTION WHEN OTHERS THEN
		GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
		RETURN translate(concat_ws(' ', SQLSTATE, SQLERRM, detail, hint), E'\n', ' ');
	END $$;
	SQL
$node->safe_psql('template1', "CREATE DATABASE $_ TEMPLATE postgres") for qw(bare shared);

my $fence = $node->safe_psql('shared', <<~'SQL');
	DO $$ BEGIN
		PERFORM grant_scope('victim', 'shop/other'), configure('shop/other', keep_request => true, ttl => '1 hour');
		PERFORM complete('shop/other', 'completed', '"secret"') FROM claim('shop/other', 'completed', '"secret"');
		PERFORM increment('shop/other', 'increment', 'target', '{"id": 1}', '{"total": 0}');
		PERFORM advance('shop/other', 'stream', 1);
		PERFORM once('shop/other', 'expired', ttl => '1 us'), once('shop', 'completed');
		PERFORM lease('shop/other', 'unknown', '1 us', on_lapse => 'stop'), lease('shop/other', 'busy', '1 hour');
		PERFORM submit('shop/other', 'queued', '"secret"'), submit('shop/other', 'failed'), cancel('shop/other', 'failed');
		PERFORM submit('shop/other', 'stopped', deadline => '1 us'), submit('shop/other', 'misplaced', queue => 'shop/own/q');
	END $$;
	SELECT fence FROM lease('shop/other', 'running', '1 hour', '"secret"');
	SQL

# A check that came only after the wait for this key would show as a timeout.
my $holder = Session->new($node, database => 'shared');
$holder->query(q{BEGIN; SELECT renew(scope, key, fence, '1 hour') FROM pending WHERE key = 'busy'});

# The values to try, by an argument's name or else by its type.
my %values = (
	scope => [ q{'shop/other'}, q{'shop'} ],
	queue => [ q{'shop/other'}, q{'shop/own/q'} ],
	(map { $_ => [ map { "'$_'" } qw(completed increment expired unknown busy queued failed running stream) ] } qw(key token stream)),
	keys    => [ q{'{completed,running}'}, q{'{}'} ],
	events  => [ q{'[{"key": "increment", "match": {"id": 1}, "deltas": {"total": 1}}]'}, q{'[]'} ],
	fence   => [$fence],
	oid     => [ map { "'$_'::regclass" } qw(keys _work) ],
	tid     => [ map { "'(0,$_)'" } 1 .. 12 ],
	regrole => [ q{'tenant'}, q{'victim'} ],
	regclass    => [ q{'target'}, q{'keys'}, q{'_work'} ],
	column_name => [q{'total'}],
	statement   => [ q{'SELECT 1'}, q{'TABLE keys'} ],
	source      => [q{'SELECT 1 AS id FROM keys'}],
	deltas      => [q{'{"total": 1}'}],
	timeout     => [q{'0'}],
	jsonb       => [q{'{"id": 1}'}],
	interval    => [q{'1 hour'}],
	text        => [q{'shop/other'}],
	'text[]'    => [q{'{shop/other}'}],
	'"char"'    => [q{'r'}],
	boolean     => ['false'],
	'timestamp with time zone' => [q{'2000-01-01'}],
	map { $_ => [1] } 'integer', 'bigint', 'numeric', 'real', 'double precision', '"any"');

# Every combination of values for a function's required arguments, and for a fence.
sub calls_of
{
	my ($name, $kind, $required, $names, $types) = @_;
	my @names = split /,/,  $names;
	my @types = split /, /, $types;
	my @lists = ([]);

	for my $n (grep { $_ < $required || $names[$_] eq 'fence' } 0 .. $#types)
	{
		my $choices = $values{ $names[$n] } // $values{ $types[$n] } // die "no values of type $types[$n]\n";
		my @forms   = map { ($n < $required ? q{} : 'fence => ') . ($types[$n] =~ /^(real|double)/ ? "${_}::$types[$n]" : $_) } @$choices;
		my @longer;

		for my $list (@lists)
		{
			push @longer, map { [ @$list, $_ ] } @forms;
		}
		@lists = @longer;
	}
	my @calls = map { "idempotency.$name(" . join(', ', @$_) . ')' } @lists;
	return map { "UPDATE target SET total = 1 WHERE $_ RETURNING id" } @calls if $name eq 'keyed';
	return map { $kind eq 'p' ? "CALL $_" : "SELECT ${_}::text" } @calls;
}

# Returns the calls for each object, and the names of the functions whose first argument is a scope.
sub walk_catalog
{
	my (%calls, %scoped);

	for (split /\n/, $node->safe_psql('bare', <<~'SQL'))
		SELECT proname, prokind, pronargs - pronargdefaults, array_to_string(proargnames[:pronargs], ','),
		       oidvectortypes(proargtypes)
		FROM pg_proc WHERE pronamespace = 'idempotency'::regnamespace AND prorettype <> 'internal'::regtype
		SQL
	{
		my @function = split /\|/, $_, -1;
		push @{ $calls{ $function[0] } }, calls_of(@function);
		$scoped{ $function[0] } = 1 if $function[3] =~ /^scope\b/ && $function[0] !~ /^_/;
	}
	$calls{$_} = ["TABLE idempotency.$_"] for split /\n/, $node->safe_psql('bare', <<~'SQL');
		SELECT relname FROM pg_class WHERE relnamespace = 'idempotency'::regnamespace AND relkind IN ('r', 'v')
		SQL
	return (\%calls, \%scoped);
}

sub tenant_session
{
	my ($database, $force_spi) = @_;
	my $session = Session->new($node, database => $database);

	$session->query("SET idempotency.force_spi = $force_spi; SET lock_timeout = '1s'; SET SESSION AUTHORIZATION tenant");
	return $session;
}

sub answers
{
	my ($session, @calls) = @_;
	return split /\n/, $session->query(join ';', map { "SELECT try(\$q\$$_\$q\$)" } @calls);
}

# Returns a line for each call that told or changed something, or was not refused as it should be.
sub faults_of
{
	my ($sessions, $calls, $must_refuse) = @_;
	my ($bare, $shared) = map { [ answers($_, @$calls) ] } @$sessions;

	return map { "$calls->[$_]: $shared->[$_]" } grep {
		     $shared->[$_] ne $bare->[$_]
		  || $shared->[$_] =~ /secret|CHANGED|^(XX|42883|42725)/
		  || ($must_refuse && $shared->[$_] !~ /^42501/)
	} 0 .. $#$calls;
}

my ($calls, $scoped) = walk_catalog();
cmp_ok(scalar keys %$scoped, '>', 25, 'the catalog lists the functions on scopes');

for my $force_spi (qw(off on))
{
	my @sessions = map { tenant_session($_, $force_spi) } qw(bare shared);

	is(join("\n", faults_of(\@sessions, $calls->{$_}, $scoped->{$_})), q{}, "force_spi $force_spi: $_")
	  for sort keys %$calls;

	# So that it was the scope, and nothing else about these calls, that had them refused.
	my @refused = grep { (answers($sessions[1], $calls->{$_}[0] =~ s{shop/other}{shop/own}gr))[0] =~ /^42501/ } keys %$scoped;
	is("@refused", 'configure', "force_spi $force_spi: in its own scope, only the owner's call is refused");
}

# Functions that skip the check are found without being listed.
$node->safe_psql($_, <<~'SQL') for qw(bare shared);
	CREATE FUNCTION idempotency._tells(key text) RETURNS boolean LANGUAGE sql SECURITY DEFINER
	AS 'SELECT count(*) > 0 FROM keys WHERE key = $1';
	CREATE FUNCTION idempotency._changes() RETURNS void LANGUAGE sql SECURITY DEFINER
	AS 'DELETE FROM keys WHERE key = ''failed''';
	CREATE VIEW idempotency._shows AS SELECT count(*) FROM keys;
	GRANT SELECT ON idempotency._shows TO tenant;
	SQL
($calls) = walk_catalog();
my @sessions = map { tenant_session($_, 'off') } qw(bare shared);
ok(scalar faults_of(\@sessions, $calls->{$_}), "the walk finds $_") for qw(_tells _changes _shows);

done_testing();
