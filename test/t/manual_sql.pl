# The SQL in the README and the manual runs, and gives the results that the pages show.
use strict;
use warnings;

use Manual qw(pages code_blocks check_sql);
use Test::More;
use TestNode qw(start_node);

my $node = start_node('manual', preload => 1);

for my $page (pages())
{
	my @blocks = code_blocks($page, 'sql') or next;
	my $database = $page =~ s/\W/_/gr;

	$node->safe_psql('postgres', qq{CREATE DATABASE "$database"});
	$node->safe_psql($database, 'CREATE EXTENSION idempotency')
	  unless grep { /^CREATE EXTENSION idempotency/m } @blocks;
	check_sql($node, $database, $page, @blocks);
}

done_testing();
