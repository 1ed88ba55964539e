# Random calls of execute, keyed and rehearse. The oracle runs the same statement, with literals.
package Random::StatementCalls;

use strict;
use warnings;

use Exporter qw(import);

use Random::Dice qw(chance pick);
use Random::Twin qw(insert_sql names raise update_sql);
use Random::Types qw(bad_value good_value literal);

our @EXPORT_OK = qw(execute_call keyed_call rehearse_call);

# Each makes a statement from the table, a key, and a row with one other column.
my @statements = (
	sub { my (undef, $key, $row) = @_; insert_sql({ %$key, %$row }) . ' RETURNING <columns>' },
	sub { my (undef, $key, $row) = @_; insert_sql({ %$key, %$row }) . ' ON CONFLICT DO NOTHING RETURNING <columns>' },
	sub { my ($table, $key, $row) = @_; update_sql($row, $table->matches($key)) . ' RETURNING <columns>' },
	sub {
		my ($table, $key, $row) = @_;
		update_sql({ %$row, ver => { sql => 'ver + 1' } }, $table->matches($key)) . ' RETURNING <columns>';
	},
	sub { my ($table, $key) = @_; 'DELETE FROM <table> WHERE ' . $table->matches($key) . ' RETURNING <columns>' },
	sub { my (undef, undef, $row) = @_; "SELECT $row->{ (names($row))[0] }{sql} AS value" },
);

# Returns a statement with "params", the same with literals, and the values that it uses.
sub any_statement
{
	my ($table) = @_;

	# Keeping to one statement for a while makes calls meet its cached plan.
	$table->{statement} = [ int rand @statements, pick($table->columns_for('data'))->{name} ]
	  if !$table->{statement} || !$table->column($table->{statement}[1]) || chance(0.3);
	my ($number, $name) = @{ $table->{statement} };
	my $type = $table->type_of($name);
	my $key = $table->any_key;
	my $row = { $name => chance(0.2) ? bad_value($type) : good_value($type) };
	my %all = (%$key, %$row);
	my $columns = $table->column('serial') ? qq{id, "$name"} : q{*};
	my @marked = map { +{ map { $_ => { sql => "<value $_>" } } names($_) } } $key, $row;
	my $template = $statements[$number]->($table, @marked) =~ s/<columns>/$columns/r;
	my @used = $template =~ /<value (.*?)>/g;
	my $count = 0;

	# A parameter takes its type from the column, where there is one.
	my $cast = $template =~ /^SELECT/ ? "::$type" : q{};
	return {
		text => literal($template =~ s/<value .*?>/'$' . ++$count . $cast/ger),
		params => literal('[' . join(', ', map { $all{$_}{json} } @used) . ']'),
		plain => $template =~ s{<value (.*?)>}{$all{$1}{sql} // 'NULL'}ger,
		values => { map { $_ => $all{$_} } @used } };
}

sub execute_call
{
	my ($twin) = @_;
	my $table = $twin->table;
	my $statement = any_statement($table);
	my $key = 'statement ' . int rand(chance(0.25) ? 3 : 1e6);
	my $request = chance(0.1) ? 2 : 1;
	my $expected = chance(0.15) ? 1 : 'NULL';

	return {
		sql => "SELECT concat(executed, result) FROM idempotency.execute(<scope>, '$key', $statement->{text}, "
		  . "$statement->{params}, '$request', expect_rows => $expected)",
		oracle => sub {
			$twin->enter('execute');
			my $known = $twin->key_to_replay($key, $request);

			return "f$known->{result}" if $known->{state} ne 'missing';
			$twin->read_values($statement->{values});
			my $result = $twin->ask("WITH r AS ($statement->{plain}) SELECT jsonb_build_object("
				  . q{'rows', coalesce(jsonb_agg(odd.json(r)), '[]'), 'row_count', count(*)) FROM r});

			raise('ID006') if $expected ne 'NULL' && $result !~ /"row_count": $expected}$/;
			$twin->set_key($key, state => 'completed', request => $request, result => $result);
			return "t$result";
		} };
}

# It returns the id as text, which is the form that keyed stores.
sub keyed_call
{
	my ($twin) = @_;
	my $statement = any_statement($twin->table);
	my $key = 'keyed ' . int rand(chance(0.25) ? 3 : 1e6);
	my $request = chance(0.1) ? 2 : 1;
	my $expected = chance(0.15) ? 1 : 'NULL';
	my ($write) = $statement->{plain} =~ /^(.*) RETURNING /s or return execute_call($twin);
	my $returning = "RETURNING id::text, idempotency.keyed(<scope>, '$key', '$request', expect_rows => $expected)";

	return {
		sql => 'SELECT odd.rows(' . literal("$write $returning") =~ s/<scope>/'<scope>'/r . ')',
		oracle => sub {
			my $compared = $twin->table->on('tested', "$request for <table>");

			# Even a repeat is parsed and planned, which a bad literal does not survive.
			$twin->enter('keyed');
			$twin->ask("EXPLAIN $write");
			my $known = $twin->key_to_replay($key, $compared);
			my $result = $known->{state} ne 'missing' ? $known->{result} : $twin->ask(<<~"SQL");
				WITH r AS ($write RETURNING id::text) SELECT jsonb_build_object(
					'columns', '["id"]'::jsonb, 'rows', coalesce(jsonb_agg(ARRAY[id]), '[]'), 'row_count', count(*)) FROM r
				SQL
			my $is_new = $known->{state} eq 'missing' ? 'true' : 'false';

			raise('ID006') if $is_new eq 'true' && $expected ne 'NULL' && $result !~ /"row_count": $expected}$/;
			$twin->set_key($key, state => 'completed', request => $compared, result => $result);
			return $twin->ask("SELECT jsonb_agg(r || '$is_new')::text FROM jsonb_array_elements("
				  . literal($result) . "::jsonb -> 'rows') AS r");
		} };
}

sub rehearse
{
	my ($twin, $statement) = @_;
	my $contents = q{SELECT odd.contents('<table>', '<schema>.log')};

	$twin->read_values($statement->{values});
	$twin->ask($statement->{plain});
	my $first = $twin->ask($contents);
	my $second = $twin->predict(sub { $twin->ask($statement->{plain}); $twin->ask($contents) }, 0);

	return $first eq $second ? 'true' : 'false';
}

sub rehearse_call
{
	my ($twin) = @_;
	my $statement = any_statement($twin->table);

	return {
		sql => "SELECT bool_and(idempotent)::text FROM idempotency.rehearse($statement->{text}, $statement->{params})",
		catches_errors => 1,
		oracle => sub {
			$twin->enter('rehearse');
			my $answer = $twin->predict(sub { rehearse($twin, $statement) }, 0);

			raise($1) if $answer =~ /^ERROR (.+)/;
			return $answer;
		} };
}

1;
