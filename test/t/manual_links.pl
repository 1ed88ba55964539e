# Every link in the README and the manual leads to a file, and to a heading if it names one.
use strict;
use warnings;

use File::Basename qw(dirname);
use Manual qw(pages);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

sub leads_somewhere
{
	my ($page, $link) = @_;
	my ($path, $anchor) = split /#/, $link;
	my $file = $path eq '' ? $page : dirname($page) . "/$path";

	return -e $file if !defined $anchor || !-f $file;
	return grep { lc($_) =~ s/[^\w -]//gr =~ tr/ /-/r eq $anchor } slurp_file($file) =~ /^#+ (.*)/mg;
}

for my $page (pages(), glob 'src/*/README.md')
{
	my @links = grep { !/^\w+:/ } slurp_file($page) =~ /\]\(([^)\s]+)\)/g;
	is(join(' ', grep { !leads_somewhere($page, $_) } @links), '', "no broken link in $page");
}

done_testing();
