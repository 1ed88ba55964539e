# The backend's instructions for one statement, counted by callgrind on a server of its own.
use strict;
use warnings;

use Bench      qw(record);
use File::Temp ();
use FindBin    qw($Bin);
use IPC::Run   qw(run);

my $directory = File::Temp->newdir;
chmod 0777, $directory or die "$directory: $!\n";

# Only the server itself is started with no arguments. initdb's runs of it would take minutes.
local $ENV{SERVER_WRAPPER} = '$([ $# = 0 ] && echo valgrind --tool=callgrind --dump-before=pg_sleep '
  . "--callgrind-out-file=$directory/profile.%p)";
local $ENV{SERVER_SETTINGS} = "synchronous_commit = off\nautovacuum = off\nfsync = off";
run([ "$Bin/../scripts/with-server", "$Bin/count", "$directory" ], \undef, \my $output) or die "count failed\n";

my %counts = $output =~ /^(.*)[|](\d+)$/mg;
$_ = [ { thousands => $_ / 1000 } ] for values %counts;

sub compare
{
	my ($title, $ours, $other, @target) = @_;
	return record($title, \%counts, metric => 'thousands', ours => $ours, others => [$other], @target);
}

compare('A keyed UPDATE, beside no key at all', 'keyed', 'bare UPDATE', at_least => 0.65);
compare('The same, beside a function written for it', 'keyed', 'function', at_least => 1.5);
compare('The same, beside a `WITH` that stores only the key', 'keyed', 'WITH');
compare('Its replay', 'replay', 'bare UPDATE', at_most => 1);
compare('`execute`', 'execute', 'bare UPDATE');
compare('`once` among 10,000 policies', 'once, policies', 'once', at_most => 1.1);
compare('The same, by a confined role among 10,000 grants', 'once, confined', 'once', at_most => 1.1);
compare("A $_ with no key, with the library loaded", "$_, loaded", $_, at_most => 1.005)
  for 'prepared UPDATE', 'plain UPDATE', 'prepared SELECT';

1;
