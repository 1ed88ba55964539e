# The benchmark's rows as a Markdown table and as a chart.
package Report;

use strict;
use warnings;

use Exporter   qw(import);
use List::Util qw(max);

our @EXPORT_OK = qw(table_header table_row chart);

sub table_header
{
	return "| Measure | Ours | Compared with | Ratio | Spread | Target |\n|---|--:|---|--:|---|---|\n";
}

sub table_row
{
	my ($row) = @_;
	my $target = q{};
	$target = "≥ $row->{at_least}" . ($row->{ratio} < $row->{at_least} ? ', **missed**' : q{})
	  if defined $row->{at_least};
	$target = "≤ $row->{at_most}" . ($row->{ratio} > $row->{at_most} ? ', **missed**' : q{})
	  if defined $row->{at_most};

	# A count is taken once, and is good for another digit.
	my $is_count = $row->{unit} eq 'k';
	return sprintf "| %s | %.1f %s | %s, %.1f %s | %.*f× %s | %s | %s |\n",
	  @$row{qw(title our_cost unit rival their_cost unit)}, $is_count ? 3 : 2, $row->{ratio},
	  $row->{is_cost} ? 'cost' : 'rate', $is_count ? q{} : sprintf('%.2f–%.2f', @$row{qw(low high)}), $target;
}

# A bar for each row that has a "chart" label, with its spread, beside a line for the baseline.
sub chart
{
	my (@rows) = @_;
	@rows = grep { $_->{chart} } @rows;
	my ($left, $top, $pitch) = (290, 48, 32);
	my $per_unit = 400 / max(1, map { $_->{high} } @rows);
	my $bottom   = $top + $pitch * @rows;
	my $bars     = q{};
	for my $i (0 .. $#rows)
	{
		my $y = $top + $pitch * $i + $pitch / 2;
		my ($end, $low, $high) = map { int($left + $per_unit * $_) } @{ $rows[$i] }{qw(ratio low high)};
		$bars .= <<"SVG";
<text x="@{[ $left - 10 ]}" y="@{[ $y + 5 ]}" text-anchor="end">$rows[$i]{chart}</text>
<path d="M$left ${y}H$end" stroke="#6f9fc8" stroke-width="20"/>
<path d="M$low ${y}H$high" stroke="#222" stroke-width="2"/>
<text x="@{[ $high + 8 ]}" y="@{[ $y + 5 ]}">@{[ sprintf '%.1f×', $rows[$i]{ratio} ]}</text>
SVG
	}
	my $one = int($left + $per_unit);
	return <<"SVG";
<svg xmlns="http://www.w3.org/2000/svg" width="760" height="@{[ $bottom + 36 ]}" font-family="sans-serif" font-size="14">
<rect width="100%" height="100%" fill="white"/>
<text x="16" y="28" font-weight="bold">Rate beside the hand-written equivalent (median and spread; more is better)</text>
$bars<path d="M$one ${top}V@{[ $bottom + 6 ]}" stroke="#b33" stroke-dasharray="4"/>
<text x="$one" y="@{[ $bottom + 24 ]}" text-anchor="middle" fill="#b33">hand-written</text>
</svg>
SVG
}

1;
