# The surroundings of the programs in docs/examples: their tables, and the mock provider.
package Examples;

use strict;
use warnings;

use Exporter qw(import);
use HTTP::Tiny;
use JSON::PP qw(decode_json);
use PostgreSQL::Test::Utils qw(slurp_file);
use Programs qw($PYTHON use_database start_service);
use TestNode qw(start_node);

our @EXPORT_OK = qw(start_example_node start_provider http effects hold let_go);

# Takes the options of start_node.
sub start_example_node
{
	my %options = @_;
	my $node = start_node('example', %options);

	$node->safe_psql('postgres', slurp_file('docs/examples/schema.sql'));
	use_database($node->port, 'postgres');
	return $node;
}

sub start_provider
{
	$ENV{PROVIDER_URL} = start_service($PYTHON, 'docs/examples/mock_provider.py')->{url};
	return;
}

# Takes the arguments of HTTP::Tiny's request.
sub http
{
	my @request = @_;
	return HTTP::Tiny->new(proxy => undef, http_proxy => undef, keep_alive => 0)->request(@request);
}

# What the provider has done for calls to a path.
sub effects
{
	my ($path) = @_;
	my $all = decode_json(http(GET => "$ENV{PROVIDER_URL}/effects")->{content});
	return grep { $_->{path} eq $path } @$all;
}

# Until let_go, calls to the path have their effect and get no answer.
sub hold
{
	my ($path) = @_;
	return http(PUT => "$ENV{PROVIDER_URL}/hold$path");
}

sub let_go
{
	my ($path) = @_;
	return http(DELETE => "$ENV{PROVIDER_URL}/hold$path");
}

1;
