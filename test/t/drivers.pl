# Three drivers, each directly and through PgBouncer in transaction mode, and what docs/drivers.md
# says of them.
use strict;
use warnings;

use Manual qw(code_blocks);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use Programs qw($PYTHON use_database output_of run_program start_program wait_until);
use Test::More;
use TestNode qw(start_node);

my %every_driver = (
	'execute' => 'true 100',
	'execute again' => 'false 100',
	'execute with other params' => 'ID001',
	'keyed in text' => 'true false true 9007199254740993 12345678901234567890.1234567890',
	'keyed in binary' => 'true false true 9007199254740994 12345678901234567890.1234567890',
	'keyed with other params' => 'ID001',
	'keyed row count' => '2 2',
	'claim in autocommit' => 'ID009',
	'claim rolled back' => 'true 120',
	'claim' => 'true 120',
	'claim again' => 'false 120',
	'lease' => 'true 1',
	'lease while held' => 'ID002',
	'complete with a wrong fence' => 'ID003',
	'lease again' => 'false 9 00ff',
	'lease never committed' => 'ID009');

my %drivers = (
	python => {
		command => [$PYTHON],
		client => 'psycopg_client.py',
		traps => {
			'keyed in a pipeline' => 'true true false',
			'execute never committed' => 'missing',
			'an int as an interval' => '42883',
			'make_key of strings' => '7:a',
			'make_key of an int and a string' => '42P18',
			'make_key with a cast' => '7:a',
			'half a pair' => 'UnicodeEncodeError'
		}
	},
	js => {
		command => ['node'],
		client => 'pg_client.js',
		traps => {
			'once after pool.query and failed work' => 'false',
			'await in a full pool' => 'ID007',
			'[] as params' => '22023',
			'[1, 7] as params' => '22P02',
			'[] as jsonb' => '{}',
			'a big number' => '9007199254740992 9007199254740993',
			'hours in a lease of 30000' => '8',
			'half a pair' => 'fffd',
			'make_key' => '7:a'
		}
	},
	java => {
		command => [qw(java -XX:TieredStopAtLevel=1 -cp /usr/share/java/postgresql.jar)],
		client => 'JdbcClient.java',
		traps => {
			'format of text' => 0,
			'format of binary' => 1,
			'a batch of keyed updates' => '[2, 2, 2] 343434',
			'a batch of keyed inserts' => '[1, 1, 1] 565',
			'a String as jsonb' => '42883',
			'a String as an interval' => '42883',
			'a Duration as an interval' => '00:01:30',
			'half a pair' => '? false true',
			'make_key' => '7:a'
		}
	});

my $node = start_node('drivers');
my $work = PostgreSQL::Test::Utils::tempdir();

# server_lifetime = 0 gives every transaction a new backend, so nothing can rest on session state.
sub start_pgbouncer
{
	my $port = PostgreSQL::Test::Cluster::get_free_port();

	append_to_file("$work/users.txt", qq{"postgres" ""\n});
	append_to_file("$work/pgbouncer.ini", <<~"INI");
		[databases]
		* = host=127.0.0.1 port=@{[ $node->port ]}
		[pgbouncer]
		listen_addr = 127.0.0.1
		listen_port = $port
		unix_socket_dir =
		auth_type = trust
		auth_file = $work/users.txt
		pool_mode = transaction
		server_lifetime = 0
		ignore_startup_parameters = extra_float_digits
		INI
	start_program('/usr/sbin/pgbouncer', "$work/pgbouncer.ini");
	wait_until('PgBouncer listens',
		sub { (run_program('pg_isready', '--host=127.0.0.1', "--port=$port"))[0] });
	return $port;
}

sub use_new_database
{
	my ($port, $database) = @_;

	$node->safe_psql('postgres', "CREATE DATABASE $database");
	$node->safe_psql($database, slurp_file('test/drivers/schema.sql'));
	use_database($port, $database);
	return;
}

my %ports = (direct => $node->port, pgbouncer => start_pgbouncer());

for my $language (sort keys %drivers)
{
	my ($command, $client, $traps) = @{ $drivers{$language} }{qw(command client traps)};

	for my $route (sort keys %ports)
	{
		my $name = "${language}_$route";
		my %expected = (%every_driver, %$traps, 'one backend' => $route eq 'direct' ? 'true' : 'false');

		use_new_database($ports{$route}, $name);
		my %seen = output_of(@$command, "test/drivers/$client") =~ /^(.*?): (.*)$/mg;
		is($seen{$_}, $expected{$_}, "$name: $_") for sort keys %expected;
		is($node->safe_psql($name, 'SELECT cents FROM wallets'), 120, "$name: each payment is made once");
		is($node->safe_psql($name, 'SELECT sum(edits) FROM entries'), 2, "$name: and so is each edit");
	}

	my ($program) = code_blocks('docs/drivers.md', $language);
	append_to_file("$work/Refund.$language", $program);
	use_new_database($node->port, $language);
	is(output_of(@$command, "$work/Refund.$language"), '500', "the guide's $language program, run $_")
	  for 1 .. 2;
}

my ($refund) = code_blocks('docs/drivers.md', 'js');
use_database($node->port, 'js');
like(
	(run_program('node', '--eval', $refund =~ s/'refund-81'/'refund-\\ud83d'/r))[1],
	qr/^RangeError: The key/m,
	"the guide's js program refuses a key with half a pair");

done_testing();
