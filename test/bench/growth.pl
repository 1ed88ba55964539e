# Whether a first request gets dearer as keys pile up.
use strict;
use warnings;

use Bench qw(ask alternate rounds record scaled);

my $chunks = scaled(20);
my %stored = ('1 million' => scaled(1_000_000), '10 million' => scaled(10_000_000));

# Large sorted batches load quickly, and still split pages as random keys do.
while (my ($contender, $keys) = each %stored)
{
	ask($contender, <<"SQL") for 1 .. 10;
SELECT count(*) FROM idempotency.once_batch('refunds',
    ARRAY(SELECT gen_random_uuid()::text FROM generate_series(1, $keys / 10)))
SQL
	ask($contender, 'VACUUM idempotency.keys');
}

my $samples = rounds(
	sub {
		ask($_, "CALL bench.prepare($chunks)") for keys %stored;
		return alternate($chunks, 1000, map { $_ => 'CALL bench.ours(:step)' } keys %stored);
	});
record(
	'First request with 10 million keys stored', $samples,
	ours    => '10 million',
	others  => ['1 million'],
	at_most => 1.5);

1;
