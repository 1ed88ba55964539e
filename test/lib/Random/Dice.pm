# Random choices. They depend on srand alone, and never on the order of a hash.
package Random::Dice;

use strict;
use warnings;

use Exporter qw(import);
use List::Util qw(pairs pairvalues sum);

our @EXPORT_OK = qw(chance pick weighted);

sub chance { return rand() < shift }

sub pick
{
	my @choices = @_;
	return $choices[ rand @choices ];
}

# Takes pairs of a choice and its weight.
sub weighted
{
	my @weights = @_;
	my $roll = rand sum(pairvalues @weights);

	for my $pair (pairs @weights)
	{
		return $pair->[0] if ($roll -= $pair->[1]) < 0;
	}
	return $weights[0];
}

1;
