# A duplicate submit has the key's lock for a moment, and that hides the task from no take.
use strict;
use warnings;

use Test::More;

use TestNode qw(start_node ask);
use Workers qw(run_workers);

my $node = start_node('duplicates');

# Each task has its own queue. Its submitter takes it, in turn before and after committing.
ask(<<~'SQL');
	CREATE TABLE wins (n integer, worker integer, taken bigint);
	CREATE PROCEDURE race(worker integer) LANGUAGE plpgsql AS $$
	BEGIN
		FOR n IN 1 .. 3000 LOOP
			IF (submit('s', n::text, queue => n::text)).submitted THEN
				IF n % 2 = 0 THEN COMMIT; END IF;
				INSERT INTO wins SELECT n, worker, count(*) FROM take(n::text, '1 hour');
			END IF;
			COMMIT;
		END LOOP;
	END $$;
	SQL
run_workers($node, count => 4, work => sub { $_[0]->query("CALL race($_[1])") });

is(ask('SELECT count(*), count(DISTINCT worker) > 1 FROM wins'), '3000|t', 'several submitters won, one for each task');
is(ask('SELECT count(*) FROM wins WHERE taken = 0'), 0, 'each could take its task');

done_testing();
