# The manual's queries for retrying and watching tasks pick the right ones out of every kind.
use strict;
use warnings;

use Manual qw(code_blocks);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;
use TestNode qw(start_node ask);

my $node = start_node('tasks');
my ($retry) = grep { /idempotency\.retry/ } code_blocks('docs/tasks.md', 'sql');
my ($only_stopped, $not_cancelled) = slurp_file('docs/tasks.md') =~ /write\s+`(.*?)`\s+in place of\s+`(.*?)`/;
my ($alert) = grep { /overdue/ } code_blocks('docs/operations.md', 'sql');

# The tasks that a worker gets after the query has run. It changes nothing.
sub taken_after
{
	my ($sql) = @_;
	my $output = ask(<<~"SQL");
		BEGIN; $sql
		SELECT string_agg(key, ', ' ORDER BY key) FROM take('stock', '1 hour', max_tasks => 100);
		ROLLBACK;
		SQL
	return (split /\n/, $output)[-1];
}

ask(<<~'SQL');
	SELECT submit('stock', key, max_attempts => 1)
	FROM unnest('{attempts, cancelled running, fail null, fail object, fail string}'::text[]) AS key;
	SELECT take('stock', '1 hour', max_tasks => 100);
	SELECT release(scope, key, fence) FROM pending WHERE key = 'attempts';
	SELECT fail(scope, key, result::jsonb, fence)
	FROM pending JOIN (VALUES ('fail null', NULL), ('fail object', '{"error": 1}'),
	                          ('fail string', '"cancelled"')) AS given (key, result) USING (key);
	SELECT submit('stock', 'cancelled queued');
	SELECT cancel('stock', 'cancelled queued'), cancel('stock', 'cancelled running');
	SELECT submit('stock', 'deadline', run_at => now() - interval '2 hours', deadline => '1 hour');
	SELECT fail('stock', 'no task') FROM claim('stock', 'no task');
	SQL

is(ask('SELECT count(*) FROM failures'), 8, 'keys have failed in every way');
is( taken_after($retry),
	'attempts, deadline, fail null, fail object, fail string',
	'the bulk retry runs every failed task but the cancelled ones');
is(taken_after($retry =~ s/\Q$not_cancelled\E/$only_stopped/r),
	'attempts, deadline', 'its variant also leaves out those that a worker failed');

# Each queue is named for its one task.
ask(<<~'SQL');
	SELECT submit('next month', 'k', run_at => now() + interval '1 month'), submit('just due', 'k');
	SELECT submit(queue, 'k', run_at => now() - interval '1 hour')
	FROM unnest('{overdue, running, just lapsed, backing off}'::text[]) AS queue;
	SELECT take('running', '1 hour'), take('just lapsed', '1 microsecond');
	SELECT release(scope, key, fence, retry_in => '1 day') FROM take('backing off', '1 hour');
	SQL
is(ask($alert), 'overdue|1', 'the alert shows only the task that has long been due');

is( join(', ', sort split /\n/, ask($alert =~ s/now\(\)/now() + interval '1 week'/r)),
	'just due|1, just lapsed|1, overdue|1',
	'with no patience at all, it still leaves out the tasks that are not due');

done_testing();
