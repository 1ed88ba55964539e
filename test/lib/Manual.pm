# Runs the SQL of a Markdown page, and checks the results that it shows. See docs/testing.md.
package Manual;

use strict;
use warnings;

use Exporter qw(import);
use File::Find;
use IPC::Run ();
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

our @EXPORT_OK = qw(pages code_blocks check_sql);

sub pages
{
	my @pages;
	find(
		sub {
			$File::Find::prune = $_ eq 'node_modules';
			push @pages, $File::Find::name if /\.md$/;
		},
		'docs');
	return ('README.md', sort @pages);
}

sub code_blocks
{
	my ($page, $language) = @_;
	return slurp_file($page) =~ /^ *```$language\n(.*?)^ *```$/msg;
}

# Spacing is free, so that a page can align its columns.
sub squeezed_lines
{
	my ($text) = @_;
	return map { join ' ', split } split /\n/, $text;
}

# Cuts a block after each result that it shows.
sub steps
{
	my ($block) = @_;
	my @parts = split /((?:^ *-->.*\n)+)/m, $block;
	my @steps;

	while (my ($sql, $shown) = splice @parts, 0, 2)
	{
		push @steps, { sql => $sql, shown => [ squeezed_lines(($shown // '') =~ s/^ *-->//mgr) ] };
	}
	return @steps;
}

# Runs the blocks in one psql session. Each step is one assertion.
sub check_sql
{
	my ($node, $database, $name, @blocks) = @_;
	my @steps = map { steps($_) } @blocks;
	my $script = join '', map { "$_->{sql}\\echo \@\@ :SQLSTATE\n" } @steps;
	my @psql = (
		'psql', '--no-psqlrc', '--quiet', '--no-align', '--field-separator= | ',
		'--pset=footer=off', '--set=VERBOSITY=terse', '--dbname=' . $node->connstr($database));

	IPC::Run::run(\@psql, '<', \$script, '>&', \my $output, IPC::Run::timeout(180));
	my @answers = split /^@@ (\S+)\n/m, $output;

	for my $number (1 .. @steps)
	{
		my ($printed, $sqlstate) = splice @answers, 0, 2;
		my ($sql, $shown) = @{ $steps[ $number - 1 ] }{qw(sql shown)};
		if (!defined $sqlstate)
		{
			fail("$name, step $number: psql reaches its end");
			diag($sql, $printed // '');
			last;
		}

		# What is shown must be the end of the output. Before that, only errors matter.
		my @lines = squeezed_lines($printed);
		$lines[-1] =~ s/^ERROR:/ERROR $sqlstate:/ if @lines;
		my @ending = @lines > @$shown ? splice @lines, @lines - @$shown : splice @lines;
		my @errors = grep { /^(?:ERROR|FATAL|WARNING|invalid command)\b/ } @lines;
		is(join("\n", @errors, @ending), join("\n", @$shown), "$name, step $number") or diag($sql);
	}
	return;
}

1;
