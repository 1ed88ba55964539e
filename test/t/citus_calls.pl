# Every call through the coordinator and through a worker, and the calls that are refused.
use strict;
use warnings;

use Session;
use Test::More;
use TestCitus qw(start_cluster key_on value_on);

# In this order Citus prepares its commit before the extension can object to it.
my ($coordinator, @workers) = start_cluster(libraries => 'idempotency, citus');
my $owner = Session->new($coordinator);
is($owner->ask(<<~'SQL'), q{}, 'set up');
	SELECT distribute();
	CREATE TABLE accounts (id integer PRIMARY KEY, balance bigint NOT NULL);
	SELECT create_distributed_table('accounts', 'id');
	INSERT INTO accounts SELECT generate_series(1, 20), 0;
	CREATE ROLE app LOGIN; GRANT ALL ON accounts TO app; SELECT grant_access('app')
	SQL
my @keys    = map { key_on($_) } @workers;
my $account = value_on($workers[1], 'accounts', 'n');
my $pay     = "UPDATE accounts SET balance = balance + 1 WHERE id = $account";
my $balance = "SELECT balance FROM accounts WHERE id = $account";

# From a worker, one key's shard is local and the other's is not.
for my $case ([ $coordinator, $keys[0] ], map { [ $workers[0], $_ ] } @keys)
{
	my ($node, $key) = @$case;
	my $session = Session->new($node, user => 'app');
	my $from    = $node->name . " $key";
	my $count   = 0;

	# Each check has a scope of its own. ID stands for that scope and the key.
	my $check = sub {
		my ($name, $sql, $expected, $causes) = @_;
		my $scope = "'$from " . ++$count . q{'};
		$owner->ask("UPDATE accounts SET balance = 0 WHERE id = $account");
		is($session->ask($sql =~ s/\bID\b/$scope, '$key'/gr =~ s/\bSCOPE\b/$scope/gr),
			$expected, "$from: $name");
		like($session->messages, $causes, "$from: $name, for the right reason") if $causes;
	};

	$check->('claim and replay', <<~"SQL", 't {"a": 1.50} f|{"a": 1.50}|\x00ff|f ID001 1');
		BEGIN; SELECT claimed FROM claim(ID, '1'); $pay;
		SELECT complete(ID, '{"a": 1.50}', body => '\\x00ff'); COMMIT;
		SELECT * FROM claim(ID, '1.0'); SELECT claim(ID, '2'); $balance
		SQL
	$check->('release, then fail', <<~'SQL', 't missing t null f|null||t t missing');
		BEGIN; SELECT claimed FROM claim(ID); SELECT release(ID); COMMIT;
		SELECT state FROM lookup(ID);
		BEGIN; SELECT claimed FROM claim(ID); SELECT fail(ID, 'null'); COMMIT;
		SELECT * FROM claim(ID); SELECT forget(ID); SELECT state FROM lookup(ID)
		SQL
	$check->('an unfinished claim commits nothing', <<~"SQL", 'ID009 t ID009 0 0', qr/(?:.* was claimed but not finished.*\n){2}/);
		SELECT claim(ID);
		BEGIN; SELECT claimed FROM claim(ID); $pay; COMMIT;
		SELECT count(*) FROM keys WHERE scope = SCOPE; $balance
		SQL
	$check->('savepoints', <<~'SQL', 't t 1 ID002 2 2', qr/This transaction has claimed it/);
		BEGIN; SAVEPOINT a; SELECT once(ID); ROLLBACK TO a;
		SELECT claimed FROM claim(ID); SAVEPOINT b; SELECT complete(ID, '1'); ROLLBACK TO b;
		SELECT claim(ID); ROLLBACK TO b; SELECT complete(ID, '2'); COMMIT;
		SELECT result FROM lookup(ID)
		SQL
	$check->('an error in PL/pgSQL undoes only its block', <<~"SQL", '1 completed');
		DO \$\$ BEGIN
		    FOR n IN 0 .. 8 LOOP
		        BEGIN
		            IF once(ID) THEN $pay; END IF;
		            PERFORM 1 / n;
		        EXCEPTION WHEN division_by_zero THEN NULL;
		        END;
		    END LOOP;
		END \$\$;
		$balance; SELECT state FROM lookup(ID)
		SQL
	$check->('execute', <<~"SQL", '22012 t|1 f|1 1');
		SELECT execute(ID, '$pay; SELECT 1 / 0');
		SELECT executed, result #> '{rows,0,balance}' FROM execute(ID, '$pay RETURNING balance');
		SELECT executed, result #> '{rows,0,balance}' FROM execute(ID, '$pay RETURNING balance');
		$balance
		SQL
	$check->(
		'a prepared statement',
		q{PREPARE p (integer) AS SELECT executed FROM execute(SCOPE, $1::text, }
		  . q{'UPDATE accounts SET balance = balance + 1 WHERE id = $1', }
		  . "'[$account]');"
		  . join(q{}, map { "EXECUTE p($_);" } 1 .. 8, 1 .. 8)
		  . $balance,
		't ' x 8 . 'f ' x 8 . '8');

	# No query encloses an argument of EXECUTE, so Citus sees no reason for a transaction.
	$check->('a key goes with a statement that fails', <<~'SQL', '22012 missing 22012 missing');
		PREPARE q (boolean) AS SELECT 1 / (NOT $1)::integer; EXECUTE q(once(ID));
		SELECT state FROM lookup(ID);
		SET citus.function_opens_transaction_block = off; SELECT 1 / (NOT once(ID))::integer;
		RESET ALL; SELECT state FROM lookup(ID)
		SQL
	$check->('batches', <<~'SQL', 'b a c d completed missing');
		SELECT once_batch(SCOPE, '{b,a,b,c}'); SELECT once_batch(SCOPE, '{a,d}');
		SELECT state FROM lookup_batch(SCOPE, '{d,e}')
		SQL
	$check->('tokens', <<~'SQL', 'ID005 t t 1 f|1');
		SELECT redeem(ID); SELECT issue_token(SCOPE) AS token \gset
		BEGIN; SELECT claimed FROM redeem(SCOPE, :'token'); SELECT release(SCOPE, :'token'); COMMIT;
		BEGIN; SELECT claimed FROM redeem(SCOPE, :'token'); SELECT complete(SCOPE, :'token', '1');
		COMMIT; SELECT claimed, result FROM redeem(SCOPE, :'token')
		SQL
	$check->('an expired key', <<~'SQL', 't t f');
		SELECT once(ID, ttl => '1 us'); SELECT once(ID); SELECT once(ID)
		SQL
	my $lease_errors = qr/It is leased until.*still unfinished.*last leased with another fence/s;
	$check->('a lease', <<~'SQL', 'ID002 7 f running|{"a": 7} ID007 2|{"a": 7} ID003 2 2', $lease_errors);
		SELECT fence FROM lease(ID, '1 hour') \gset old_
		SELECT lease(ID, '1 hour'); SELECT checkpoint(ID, :old_fence, 'a', '7');
		SELECT preempted FROM renew(ID, :old_fence, '1 hour');
		SELECT state, steps FROM pending WHERE scope = SCOPE; SELECT await(ID, '10 ms');
		SELECT release(ID, :old_fence);
		SELECT * FROM lease(ID, '1 hour') \gset
		SELECT :attempt, :'steps'; SELECT complete(ID, '1', :old_fence);
		SELECT complete(ID, '2', :fence); SELECT result FROM await(ID, '0', :'run_id')
		SQL
	$check->('an at-most-once lease', <<~'SQL', 'ID009 ID004 unknown|1 3 3', qr/was never committed/);
		BEGIN; SELECT complete(ID, '1', (lease(ID, '1 hour')).fence); ROLLBACK;
		SELECT fence FROM lease(ID, '1 us', on_lapse => 'stop') \gset
		SELECT lease(ID, '1 hour'); SELECT state, keys FROM stats WHERE scope = SCOPE;
		SELECT fail(ID, '3', :fence); SELECT result FROM failures WHERE scope = SCOPE
		SQL
	$check->('a read-only transaction', <<~'SQL', 't f 25006', qr/cannot write idempotency key/);
		SELECT once(ID); BEGIN READ ONLY; SELECT once(ID); SELECT once(SCOPE, 'new'); ROLLBACK
		SQL
	$check->(q{the session's formats}, <<~'SQL', 't t t|t 1 day -01:00:00');
		SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard; SET TimeZone = 'Asia/Kolkata';
		SET standard_conforming_strings = off;
		SELECT once(SCOPE, E'a\\b', ttl => '1 day');
		SELECT claimed FROM lease(ID, '1 hour', ttl => '+1 day -1 hour'); RESET ALL;
		SELECT state = 'completed', expires_at - now() BETWEEN '23 hours' AND '24 hours'
		FROM lookup(SCOPE, 'a\b');
		SELECT ttl FROM _work WHERE scope = SCOPE
		SQL
}

for my $session ($owner, Session->new($workers[0]))
{
	$session->fails_with("SELECT $_",
		qr/0A000 \w+ is not supported when the keys are distributed/, "$_ is refused")
	  for q{submit('tasks', 't')}, q{take('tasks', '1 min')};
	$session->fails_with("BEGIN ISOLATION LEVEL $_; SELECT once('strict', 'k'); ROLLBACK",
		qr/0A000 cannot use .* above READ COMMITTED/, "$_ is refused")
	  for 'REPEATABLE READ', 'SERIALIZABLE';
	is($session->ask(q{BEGIN; SELECT once('two', 'k'); PREPARE TRANSACTION 'p'}),
		't 0A000', 'PREPARE TRANSACTION is refused');
	like($session->messages, qr/cannot use 2PC/, 'by Citus');
	$session->fails_with(q{SELECT once('pushed', id::text) FROM accounts},
		qr/XX000 .* from a query on a shard/, 'Citus refuses a call from a query on a shard');
}
is($owner->ask(q{SELECT count(*) FROM keys WHERE scope IN ('tasks', 'strict', 'two', 'pushed')}),
	0, 'refused calls record nothing');

is($owner->ask(q{SELECT reschedule('tasks', 't', 1); SELECT count(*) FROM queues}), 'f 0', 'there is no task to change or count');
$owner->query(q{SELECT configure('heard', notify => true); LISTEN idempotency_results});
my $fence = $owner->query(q{SELECT fence FROM lease('heard', 'k', '1 hour')});
like($owner->query("SELECT complete('heard', 'k', '1', $fence)"),
	qr/"idempotency_results" with payload "heard"/, 'a finished lease notifies on the node of the call');

done_testing();
