# Picks a random call. A call is a hash of:
#   sql             a query that answers with one value, with <table>, <target> and <scope> to fill in
#   oracle          code that does the same to the twin, and returns that answer
#   several         it writes several rows, so which of their errors comes first is not defined
#   by_oid          it names the table only as a regclass
#   catches_errors  an error inside it need not fail it
package Random::Calls;

use strict;
use warnings;

use Exporter qw(import);

use Random::CounterCalls qw(add_batch_call add_call increment_batch_call increment_call increment_stream_call);
use Random::Dice qw(weighted);
use Random::KeyCalls qw(claim_call forget_call once_batch_call once_call purge_call redeem_call);
use Random::LeaseCalls qw(lease_call task_call);
use Random::RowCalls qw(converge_call get_or_create_call put_call verify_call);
use Random::ScopeCalls qw(scope_call);
use Random::StatementCalls qw(execute_call keyed_call rehearse_call);
use Random::SyncCalls qw(round_trip_call sync_call);

our @EXPORT_OK = qw(any_call table_call);

my @on_tables = (
	\&put_call => 14,
	\&converge_call => 9,
	\&sync_call => 16,
	\&round_trip_call => 4,
	\&get_or_create_call => 5,
	\&verify_call => 3,
	\&increment_call => 6,
	\&increment_batch_call => 6,
	\&increment_stream_call => 4,
	\&add_batch_call => 4,
	\&execute_call => 12,
	\&keyed_call => 6,
	\&rehearse_call => 4,
	\&claim_call => 5,
	\&once_call => 3,
	\&redeem_call => 4,
);

my @on_keys = (
	\&add_call => 1,
	\&once_batch_call => 2,
	\&forget_call => 2,
	\&purge_call => 2,
	\&scope_call => 16,
	\&lease_call => 14,
	\&task_call => 20,
);

sub make
{
	my ($twin, @weights) = @_;
	my $call = weighted(@weights)->($twin);

	$call->{sql} = $twin->table->on('tested', $call->{sql}) =~ s/<scope>/'trial'/gr;
	return $call;
}

sub any_call { return make(shift, @on_tables, @on_keys) }

# One that can reach the table's checks and triggers.
sub table_call { return make(shift, @on_tables) }

1;
