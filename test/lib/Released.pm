# Servers that run the last release's own library, which run-tap builds from git's history.
package Released;

use strict;
use warnings;

use Exporter qw(import);
use Test::More;

our @EXPORT_OK = qw(with_released_library install_new_library);

# Servers that the function starts have only the release's files. Without the history, this skips
# the whole test, so call it before any assertion.
sub with_released_library
{
	my ($function) = @_;
	plan skip_all => q{git's history of the last release is missing} if !$ENV{RELEASED_BINDIR};

	local $ENV{PATH} = "$ENV{RELEASED_BINDIR}:$ENV{PATH}";
	return $function->();
}

# Restarts the nodes with the files of this tree, and leaves their catalogs as they are.
sub install_new_library
{
	my @nodes = @_;
	my $updates = q{SELECT count(*) > 0 FROM pg_extension_update_paths('idempotency')};

	for my $node (@nodes)
	{
		is($node->safe_psql('postgres', $updates), 'f', $node->name . ' had only the released files');

		# restart would run the same executable again, which finds the same library.
		$node->stop;
		$node->start;
	}
	return;
}

1;
