# Eight connections race over the same keys: one effect for each key, one answer for all callers.
use strict;
use warnings;

use Test::More;
use TestNode qw(start_node);

my $CLIENTS = 8;
my $node    = start_node('race', conf => "synchronous_commit = off\nautovacuum = off");

$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE effects (key integer, id bigserial, client integer);
	CREATE TABLE answers (key integer, result jsonb);
	CREATE PROCEDURE pay(scope text, n integer, client integer) LANGUAGE plpgsql AS $$
	DECLARE
		answer record;
	BEGIN
		SELECT * INTO answer FROM idempotency.claim(scope, n::text, to_jsonb(n));
		IF answer.claimed THEN
			INSERT INTO effects (key, client) VALUES (n, client) RETURNING to_jsonb(id) INTO answer.result;
			PERFORM idempotency.complete(scope, n::text, answer.result);
		END IF;
		INSERT INTO answers VALUES (n, answer.result);
	END $$;
	SQL

# Each client runs the script for :n = 1 to $rounds. pgbench fails on any error.
sub race
{
	my ($name, $rounds, $script) = @_;

	$node->safe_psql('postgres', 'TRUNCATE effects, answers');
	$node->pgbench(
		"--no-vacuum --client=$CLIENTS --transactions=$rounds --protocol=prepared"
		  . ' --define=n=0 --random-seed=1',
		0,
		[qr{processed: (\d+)/\1\b}],
		[qr{random seed}],
		$name,
		{ "race_$name" =~ s/\W/_/gr => "\\set n :n + 1\n$script" });
	return;
}

sub effects_are
{
	my ($name, $keys) = @_;
	return is($node->safe_psql('postgres', 'SELECT count(*), count(DISTINCT key) FROM effects'),
		"$keys|$keys", "$name: one effect for each key");
}

sub answers_are
{
	my ($name, $keys, $path) = @_;
	return is(
		$node->safe_psql(
			'postgres',
			"SELECT count(*) FROM answers JOIN effects USING (key) WHERE result #> '$path' = to_jsonb(id)"
		),
		$keys * $CLIENTS,
		"$name: every caller has that effect's result");
}

for my $form ([ direct => 'off', 10_000 ], [ spi => 'on', 1000 ])
{
	my ($scope, $force_spi, $keys) = @$form;
	my $fewer = $keys / 10;
	local $ENV{PGOPTIONS} = "-c idempotency.force_spi=$force_spi";

	race("$scope claim", $keys, <<~"SQL");
		\\if random(1, 10) = 1
			BEGIN;
			CALL pay('$scope', :n, :client_id);
			ROLLBACK;
		\\endif
		CALL pay('$scope', :n, :client_id);
		SQL
	effects_are("$scope claim", $keys);
	answers_are("$scope claim", $keys, '{}');
	cmp_ok($node->safe_psql('postgres', 'SELECT count(DISTINCT client) FROM effects'),
		'>', 1, "$scope claim: the clients did overlap");

	$node->safe_psql('postgres',
		"UPDATE idempotency.keys SET expires_at = now() WHERE scope = '$scope'");
	race("$scope expired", $fewer, "CALL pay('$scope', :n, :client_id);");
	effects_are("$scope expired", $fewer);
	answers_are("$scope expired", $fewer, '{}');

	race("$scope execute", $fewer, <<~"SQL");
		INSERT INTO answers SELECT n, result FROM CAST(:n AS integer) n, idempotency.execute(
			'$scope/execute', n::text, 'INSERT INTO effects VALUES (' || chr(36) || '1) RETURNING id',
			jsonb_build_array(n));
		SQL
	effects_are("$scope execute", $fewer);
	answers_are("$scope execute", $fewer, '{rows,0,id}');

	race("$scope batch", $keys / 200, <<~"SQL");
		INSERT INTO effects SELECT key::integer FROM idempotency.once_batch('$scope/batch',
			ARRAY(SELECT (:n * 200 + i)::text FROM generate_series(1, 200) i ORDER BY random())) key;
		SQL
	effects_are("$scope batch", $keys);
}

race('serializable', 500, <<~'SQL');
	BEGIN ISOLATION LEVEL SERIALIZABLE;
	CALL pay('serializable', :n * 100 + :client_id, :client_id);
	COMMIT;
	SQL
effects_are('different keys under SERIALIZABLE', 500 * $CLIENTS);

done_testing();
