# A dry run of sync checks a load on a standby, where a real one is refused.
use strict;
use warnings;

use Session;
use Test::More;
use TestNode qw(start_node start_standby);

my $primary = start_node('primary', allows_streaming => 1, conf => 'work_mem = 64kB');

$primary->safe_psql('postgres', <<~'SQL');
	CREATE TABLE stock (item integer PRIMARY KEY, ver integer, price numeric);
	INSERT INTO stock SELECT n, 2, n FROM generate_series(1, 5000) n;
	CREATE TABLE staging (item text, ver text, price text);
	INSERT INTO staging SELECT n, 3, 0 FROM generate_series(101, 300) n;
	INSERT INTO staging SELECT n, 1, 0 FROM generate_series(301, 600) n;
	INSERT INTO staging SELECT n, 2, n FROM generate_series(601, 5050) n;
	SQL

my $standby = start_standby('standby', $primary);
my $reader = Session->new($standby);
my $load = q{SELECT * FROM sync('stock', 'TABLE staging', version => '{ver}', delete_within => 'true'};

is($reader->attempt("$load, dry_run => true)"), '50|200|4400|300|100', 'a dry run counts more rows than fit in memory');
$reader->fails_with("$load, dry_run => true, max_deleted => 99)", qr/ID006 sync would delete 100 rows/,
	'and checks max_deleted');
$reader->fails_with("$load)", qr/25006 cannot execute sync\(\)/, 'a real one is refused');

is(Session->new($primary)->attempt("$load)"), '50|200|4400|300|100', 'the primary does what was counted');
$primary->wait_for_catchup($standby);
is($reader->attempt("$load, dry_run => true)"), '0|0|4650|300|0', 'and then the standby finds nothing to do');

done_testing();
