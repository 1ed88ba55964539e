# The sanitizer sees palloc's chunks: it stops each mistake in misuse.c, built as MISUSE_LIBRARY.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use TestNode qw(start_node);

my $node = start_node('self_check', conf => 'restart_after_crash = on');

$node->safe_psql('postgres', "CREATE FUNCTION misuse(text) RETURNS void LANGUAGE c AS '$ENV{MISUSE_LIBRARY}'");
is($node->psql('postgres', q{SELECT misuse('none')}), 0, 'correct use passes');

for my $mistake (qw(overrun pfree repalloc reset delete))
{
	my $report = $mistake eq 'overrun' ? 'heap-buffer-overflow' : 'heap-use-after-free';
	my $offset = -s $node->logfile;
	my $status = $node->psql('postgres', "SELECT misuse('$mistake')");

	$node->wait_for_log(qr/ready to accept connections/, $offset) if $status != 0;
	like(slurp_file($node->logfile, $offset), qr/AddressSanitizer: $report .* in misuse/, "$mistake is caught");
}

done_testing();
