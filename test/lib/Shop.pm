# A small project in a temporary directory, made of a test's own files and the code of a page in docs/frameworks.
package Shop;

use strict;
use warnings;

use Exporter       qw(import);
use File::Basename qw(dirname);
use File::Path     qw(make_path);
use PostgreSQL::Test::Utils ();
use Programs                qw(output_of);
use Test::More;

our @EXPORT_OK = qw(copy_shop files_in write_files check_lines);

sub copy_shop
{
	my @sources = @_;
	my $shop = PostgreSQL::Test::Utils::tempdir();

	output_of('cp', '-R', (grep { !/node_modules$/ } map { glob "$_/*" } @sources), $shop);
	return $shop;
}

# In a page's code, a comment that is only a path starts that file.
sub files_in
{
	my @blocks = @_;
	return map { @$_[ 1 .. $#$_ ] } map { [ split m{^(?:\#|//) ([\w/]+\.\w+)\n}m ] } @blocks;
}

sub write_files
{
	my ($shop, %files) = @_;

	for my $path (keys %files)
	{
		make_path(dirname("$shop/$path"));
		unlink "$shop/$path";
		PostgreSQL::Test::Utils::append_to_file("$shop/$path", $files{$path});
	}
	return;
}

# Compares a program's lines of "name: value" with those expected.
sub check_lines
{
	my ($name, $output, %expected) = @_;
	my %seen = $output =~ /^(.*?): (.*)$/mg;

	is($seen{$_}, $expected{$_}, "$name: $_") for sort keys %expected;
	return;
}

1;
