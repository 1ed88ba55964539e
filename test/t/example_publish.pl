# docs/examples/publish.py repeats no effect when it is run again, or killed in an outside call.
use strict;
use warnings;

use Examples qw(start_example_node start_provider effects hold let_go);
use JSON::PP qw(encode_json);
use PostgreSQL::Test::Utils qw(append_to_file);
use Programs qw($PYTHON run_program output_of start_program kill_program wait_until);
use Test::More;

my $node = start_example_node();
my @publish = ($PYTHON, 'docs/examples/publish.py');
my @calls = qw(/cover /page /newsletter /forum /feed);
my $articles = PostgreSQL::Test::Utils::tempdir();

sub article_file
{
	my ($slug, @tags) = @_;
	my $file = "$articles/$slug.json";

	append_to_file($file, encode_json({ slug => $slug, title => 'New', body => 'Text', tags => \@tags }));
	return $file;
}

sub each_call_happened_once
{
	my ($name) = @_;
	is_deeply([ map { scalar effects($_) } @calls ], [ (1) x @calls ], "$name: one effect for each call");
	return;
}

sub outcomes
{
	my ($outcome) = @_;
	return join "\n", map { "$_: $outcome" } qw(newsletter forum feed);
}

start_provider();
is(output_of(@publish, 'docs/examples/article.json'), outcomes('posted'), 'a first run');
is(output_of(@publish, 'docs/examples/article.json'), outcomes('already posted'), 'a second run');
output_of(@publish, article_file('safe-retries', 'postgresql', 'sql'));
is( $node->safe_psql(
		'postgres', q{
		SELECT title, array_agg(tag ORDER BY tag)
		FROM articles LEFT JOIN article_tags ON article_id = id GROUP BY id}),
	'New|{postgresql,sql}',
	'an edit changes the one article, and replaces its tags');

for my $escape (qw(\u0000 \ud83d))
{
	my $file = "$articles/" . substr $escape, 1;

	append_to_file($file, qq({"slug": "odd", "title": "$escape", "body": "Text", "tags": []}));
	my ($succeeded, $output) = run_program(@publish, $file);
	ok(!$succeeded && $output =~ /^The article can't be stored/, "a title with $escape is refused");
}
is($node->safe_psql('postgres', 'SELECT slug FROM articles'), 'safe-retries', 'and leaves no draft');
each_call_happened_once('all these runs');

# One call that the provider deduplicates, and one that it does not.
for my $call (qw(/page /forum))
{
	my $slug = substr $call, 1;
	my $file = article_file($slug);

	start_provider();
	hold($call);
	my $doomed = start_program(@publish, $file, '1 hour');
	wait_until("$call has its effect", sub { scalar effects($call) });
	kill_program($doomed);
	let_go($call);
	like((run_program(@publish, $file))[1], qr/run this again later/, "$call: too early");

	# Shortens the dead run's lease, in place of waiting for it.
	my $steps = $node->safe_psql('postgres',
		"SELECT steps FROM idempotency.pending, idempotency.renew(scope, key, fence, '1 microsecond')");
	my ($succeeded, $output) = run_program(@publish, $file);

	if ($call eq '/page')
	{
		is($steps, '{"cover": {"id": 1}}', "$call: the step before it was checkpointed");
		is($output, outcomes('posted'), "$call: the next run finishes");
	}
	else
	{
		ok(!$succeeded && $output =~ /^$slug: unknown$/m, "$call: the next run asks a person");
		$node->safe_psql('postgres',
			q{SELECT idempotency.complete(scope, key, '{"id": 1}', fence) FROM idempotency.pending});
		is(output_of(@publish, $file), outcomes('already posted'), "$call: who settles it");
	}
	each_call_happened_once("killed at $call");
}

done_testing();
