# Whether a first request gets dearer as keys pile up.
use strict;
use warnings;

use Bench qw(sql load timed rounds record scaled);

my $count = scaled(20_000);
my %runs;

# A database for each size, so that the rounds can be interleaved.
for my $millions (1, 10)
{
	my $database = "stored_$millions";
	sql("CREATE DATABASE $database");
	local $ENV{PGDATABASE} = $database;
	sql('CREATE EXTENSION idempotency');
	load($_) for qw(baselines.sql keys.sql);

	# Large sorted batches load quickly, and still split pages as random keys do.
	sql(<<"SQL") for 1 .. 10;
SELECT count(*) FROM idempotency.once_batch('refunds',
    ARRAY(SELECT gen_random_uuid()::text FROM generate_series(1, @{[ scaled($millions * 100_000) ]})));
SQL
	sql('VACUUM idempotency.keys');
	$runs{"$millions million"} = sub {
		local $ENV{PGDATABASE} = $database;
		return timed("CALL bench.prepare($count)", 'CALL bench.ours()', $count);
	};
}

record(
	'First request with 10 million keys stored', rounds(%runs),
	ours    => '10 million',
	others  => ['1 million'],
	at_most => 1.5);

1;
