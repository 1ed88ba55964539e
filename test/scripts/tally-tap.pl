# Usage: tally-tap.pl TALLY_FILE TEST...
# Runs tests as prove does, and writes how many assertions passed, failed and were skipped.
use strict;
use warnings;

use TAP::Harness;

my ($tally_file, @tests) = @ARGV;
my $run = TAP::Harness->new({ jobs => $ENV{TAP_JOBS} // 2, timer => 1 })->runtests(@tests);

my ($passed, $failed, $skipped) = (0, 0, 0);
for my $test ($run->parsers)
{
	$passed += $test->passed - $test->skipped;
	$skipped += $test->skip_all ? 1 : $test->skipped;

	# A test that dies has failed, even though none of its assertions did.
	$failed += $test->failed || ($test->has_problems ? 1 : 0);
}

open my $tally, '>', $tally_file or die "cannot write $tally_file: $!";
print {$tally} "$passed $failed $skipped\n";
close $tally or die "cannot write $tally_file: $!";
