# The SQL in the README and the manual runs, and gives the results that the pages show.
use strict;
use warnings;

use Manual qw(pages code_blocks check_sql);
use Test::More;
use TestNode qw(start_node);

# Preloaded for the counters, but a background purge would change what a page's own purge finds.
my $node = start_node('manual', preload => 1, conf => "idempotency.purge_interval = '1000 years'");

for my $page (pages())
{
	my @blocks = code_blocks($page, 'sql') or next;

	$node->safe_psql('postgres', 'CREATE DATABASE page');
	$node->safe_psql('page', 'CREATE EXTENSION idempotency')
	  unless grep { /^CREATE EXTENSION idempotency/m } @blocks;
	check_sql($node, 'page', $page, @blocks);

	# Roles outlive the database, and the next page may choose the same names.
	$node->safe_psql('postgres', <<~'SQL');
		DROP DATABASE page;
		SELECT format('DROP ROLE %I', rolname) FROM pg_roles WHERE rolname !~ '^(pg_|postgres$)' \gexec
		SQL
}

done_testing();
