# Puts keyed in a random place of a random statement, and sends that twice, in two ways. It either
# raises 0A000 with nothing written, or does once what the bare statement does. TEST_SEED picks others.
use strict;
use warnings;

use List::Util qw(shuffle);
use Random::Dice qw(chance pick);
use Session;
use Test::More;
use TestNode qw(start_node);
use Workers qw(test_seed);

my $STATEMENTS = $ENV{KEYED_STATEMENTS} // 300;
srand test_seed();

my $SCHEMA = <<~'SQL';
	CREATE TABLE log (entry text);
	CREATE SEQUENCE firings;
	CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		INSERT INTO log VALUES (concat_ws(' ', TG_TABLE_NAME, TG_WHEN, TG_OP, OLD, NEW, 0 * nextval('firings')));
		RETURN coalesce(NEW, OLD);
	END $$;
	CREATE TABLE source AS SELECT generate_series(1, 12, 2) AS k;
	CREATE TABLE plain (id int PRIMARY KEY, n int);
	CREATE TABLE parted (LIKE plain INCLUDING ALL) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (6);
	CREATE TABLE high PARTITION OF parted FOR VALUES FROM (6) TO (100);
	CREATE TABLE ruled (LIKE plain);
	CREATE VIEW simple AS SELECT * FROM parted WHERE id <> 4;
	CREATE VIEW triggered AS SELECT * FROM plain WHERE id IN (SELECT k FROM source);
	CREATE TRIGGER t INSTEAD OF INSERT OR UPDATE OR DELETE ON triggered FOR EACH ROW EXECUTE FUNCTION note();
	SELECT format('CREATE TRIGGER %I %s INSERT OR UPDATE OR DELETE ON %s FOR EACH %s EXECUTE FUNCTION note()',
	              moment || level, moment, name, level)
	FROM unnest('{BEFORE,AFTER}'::text[]) moment, unnest('{ROW,STATEMENT}'::text[]) level,
	     unnest('{plain,parted}'::text[]) name \gexec
	SELECT format('CREATE RULE %I AS ON %1$s TO ruled DO ALSO INSERT INTO log VALUES (%1$L)', command)
	FROM unnest('{INSERT,UPDATE,DELETE}'::text[]) command \gexec
	CREATE VIEW contents AS
		SELECT md5(string_agg(line, ',' ORDER BY line))
		FROM (SELECT 'plain' || t FROM plain t UNION ALL SELECT 'parted' || t FROM parted t
		      UNION ALL SELECT 'ruled' || t FROM ruled t UNION ALL TABLE log) AS lines (line);
	CREATE PROCEDURE refill() LANGUAGE sql SET session_replication_role = replica AS $$
		DELETE FROM plain; DELETE FROM parted; DELETE FROM log;
		INSERT INTO plain SELECT generate_series(1, 8), 0;
		INSERT INTO parted TABLE plain $$;
	SQL

# <ok> and <bad> are places for the call, which are otherwise true. <value> is a parameter or a literal.
sub condition
{
	my ($place) = @_;
	my @terms = map {
		pick(
			'<bad>', 't.id < 7', 't.id <> <value>', 't.id > 500', "(t.n >= 0 AND $place)", '(t.id = 2 OR <bad>)',
			'(true OR <bad>) /* folds */', '1 = 0 /* folds */', 't.id IN (SELECT k FROM source WHERE <bad>)',
			'NOT EXISTS (SELECT FROM source WHERE k = t.id + <value>)', '(SELECT <bad>)') =~ s/^<bad>$/<bad> IS TRUE/r
	} 1 .. rand 4;

	return join ' AND ', shuffle $place, @terms;
}

sub any_statement
{
	my $table = pick(qw(plain parted simple triggered) x 3, 'ruled');
	my $where = 'WHERE ' . condition('<ok>');
	my $source = pick('source', '(SELECT k FROM source WHERE <bad>) s', 'source JOIN (VALUES (1)) v ON <bad>');
	my $rows = pick('VALUES (20, <value>)', 'VALUES (21, 1), (22, <bad>::int)', 'SELECT k + 30, <value> FROM source WHERE <bad>');
	my $conflict = pick('DO NOTHING', '(id) DO UPDATE SET n = t.n + <value> WHERE <bad>');
	my $write = pick(
		"UPDATE $table t SET n = n + <value> + <bad>::int $where",
		"UPDATE $table t SET id = id + 10 FROM $source $where AND k = id",
		"DELETE FROM $table t $where",
		"DELETE FROM $table t USING $source $where AND k = id",
		"INSERT INTO $table AS t $rows",
		"INSERT INTO $table AS t " . ($table =~ /^[ps]/ ? "VALUES (1, 1), (40, 2) ON CONFLICT $conflict" : $rows));
	my @items = (shuffle 'id', 't.*', 'n + <value>', '<ok> AS own', '<ok> AS own', '<bad> IS NULL')[ 0 .. rand 4 ];
	my $with = $table ne 'ruled' && chance(0.2)
	  ? q{WITH w AS (INSERT INTO log SELECT 'with' WHERE <bad> RETURNING <bad>) } : q{};

	$write .= ' RETURNING ' . join ', ', @items if chance(0.75);
	return ("WITH outermost AS ($write) SELECT 1" =~ s/<ok>/<bad>/gr, 0) if chance(0.05) && $table ne 'ruled';
	return ("$with$write", $table ne 'ruled');
}

# Returns the statement with the call in one place or two, the same without, and whether it must work.
sub any_case
{
	my ($key) = @_;
	my ($template, $may_work) = any_statement();
	my @places = $template =~ /<(ok|bad)>/g or return any_case($key);
	my @good = grep { $places[$_] eq 'ok' } 0 .. $#places;
	my %chosen = map { $_ => 1 } (@good && chance(0.6) ? pick(@good) : int rand @places), chance(0.1) ? int rand @places : ();
	my $place = 0;
	my $sql = $template =~ s/<(?:ok|bad)>/$chosen{ $place++ } ? "keyed('random', '$key')" : 'true'/ger;

	return ($sql, $template =~ s/<(?:ok|bad)>/true/gr, $may_work && keys %chosen == 1 && $places[ (keys %chosen)[0] ] eq 'ok');
}

# The rows and the row count, or the SQLSTATE.
sub answer
{
	my ($session, $sql, $prepared) = @_;
	my $mode = pick(qw(force_generic_plan force_custom_plan));

	$sql =~ s/<value>/$prepared ? '$1' : 3/ge;
	$sql = "SET plan_cache_mode = $mode; DEALLOCATE ALL; PREPARE p (int) AS $sql \\; EXECUTE p (3)" if $prepared;
	return $session->attempt("$sql;\n\\echo :ROW_COUNT\n");
}

sub sorted { return join "\n", sort split /\n/, shift }

# Returns what went wrong, if anything.
sub check
{
	my ($node, $loaded, $preloaded, $key, $counts) = @_;
	my ($sql, $bare, $must_work) = any_case($key);
	my $prepared = chance(0.4);
	my $state = "SELECT *, (SELECT count(*) FROM keys WHERE key = '$key') FROM contents";
	my $send = sub {
		my $is_first = chance(0.25) && ($preloaded || $sql !~ /folds/);

		$counts->{'first statements'}++ if $is_first;
		return answer($is_first ? Session->new($node) : $loaded, $sql, $prepared);
	};
	my $before = $loaded->query("CALL refill(); $state");

	if (!$must_work)
	{
		my $answers = join q{ }, $send->(), $send->();

		$counts->{refusals}++;
		return "$sql\nanswered $answers" if $answers ne '0A000 0A000';
		return $loaded->query($state) eq $before ? () : "$sql\nwrote something";
	}

	$loaded->query('BEGIN');
	my $expected = answer($loaded, $bare, $prepared);
	die "$bare\n", $loaded->messages if $loaded->sqlstate;
	my $effect = $loaded->query("$state; ROLLBACK") =~ s/0$/1/r;
	my $first = $send->();
	my $firings = $loaded->query('SELECT last_value FROM firings');
	my $second = $send->();

	$counts->{ $effect =~ s/1$/0/r eq $before ? 'replays of no change' : 'replays of a change' }++;
	return "$sql\nanswered\n$first\nand not\n$expected" if sorted($first) ne sorted($expected);
	return "$sql\nanswered\n$first\nand then\n$second" if $second ne as_repeat($sql, $first);
	return "$sql\nhad another effect" if $loaded->query($state) ne $effect;
	return $loaded->query('SELECT last_value FROM firings') eq $firings ? () : "$sql\nfired a trigger again";
}

# The same answer, with false in keyed's own column. t.* is two columns.
sub as_repeat
{
	my ($sql, $answer) = @_;
	my ($earlier) = $sql =~ s/.* RETURNING //r =~ /^(.*)keyed\([^)]*\) AS own/ or return $answer;
	my $column = () = $earlier =~ /,|\*/g;

	return $answer =~ s/^((?:[^|\n]*\|){$column})t\b/$1f/mgr;
}

for my $preloaded (0, 1)
{
	my $name = $preloaded ? 'preloaded' : 'not preloaded';
	my $node = start_node("random_$preloaded", preload => $preloaded, conf => 'autovacuum = off');
	my $loaded = Session->new($node);
	my %counts;

	$loaded->query("LOAD 'idempotency'; $SCHEMA");
	is(join("\n\n", map { check($node, $loaded, $preloaded, $_, \%counts) } 1 .. $STATEMENTS),
		q{}, "$name: each statement is refused, or has one effect");
	cmp_ok($counts{$_}, '>=', $STATEMENTS / 5, "$name: enough $_")
	  for 'refusals', 'replays of a change', 'first statements';
	note map { "$_: $counts{$_}\n" } sort keys %counts;
	$loaded->quit;
	$node->stop;
}

done_testing();
