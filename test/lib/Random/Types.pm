# The column types, and their values. A value is spelt twice: as "json" for the extension, and as
# "sql" for the twin. One that only the extension refuses has an "error" instead of SQL. Most also
# have the "text" that a staging table would hold.
package Random::Types;

use strict;
use warnings;

use Exporter qw(import);

use Random::Dice qw(pick);

our @EXPORT_OK = qw(any_type key_type counter_type good_value bad_value key_values key_identity
  equals delta literal value);

sub literal { return q{'} . (shift =~ s/'/''/gr) . q{'} }

my $long = '"' . join(q{}, map { $_ * 7919 % 10_007 } 1 .. 900) . '"';
my $epoch = [ '1700000101', undef, '22007' ];

# Values are JSON, or [JSON, the type's own text, SQLSTATE] where the text is not the same.
my %types = (
	'integer' => { good => [ 1, 2, '"3"', -4, [ '5.0', 5 ] ], bad => [ '7.5', '"x"', 3_000_000_000 ] },
	'bigint' => { good => [ 0, 1, 7, '9007199254740993' ], bad => ['"x"'] },
	'smallint' => { good => [ 0, 5, 32_760 ], bad => [40_000] },
	'numeric' => { good => [ '1.0', '1.00', '2.5', '"NaN"' ], bad => ['true'] },
	'numeric(8,2)' => { good => [ 1, '2.345', '"-7.10"' ], bad => ['1e7'] },
	'float8' => { good => [ '0.1', '1234.56789012', '-2.5' ], bad => ['"1e999"'] },
	'float4' => { good => [ '0.1', '1.2345678', '"Infinity"', '"NaN"', '1e30' ], bad => ['1e60'] },
	'boolean' => { good => [ 'true', 'false', '"yes"' ], bad => ['"perhaps"'] },
	'text' => { good => [ '"a"', '"A"', '""', q{"it's"}, 12, $long ] },
	'char(3)' => { good => [ '"a"', '"a  "', '"abc"' ] },
	'bytea' => { good => [ [ '"\\\\x00ff41"', '\\x00ff41' ], '"abc"' ], bad => [ [ '"\\\\xz"', '\\xz' ] ] },
	'date' => { good => [ '"2026-03-04"', 20_260_701, '"infinity"' ], bad => [ '"2026-02-30"', $epoch ] },
	'timestamptz' => {
		good => [ '"2026-03-04 05:06:07.8+02"', '"2026-03-04T05:06:07"', 20_260_701 ],
		bad => [ '"soon"', $epoch ] },
	'interval' => { good => [ '"1 day"', '"24 hours"', '"-1 mons +02:03:04"', '"P1Y2M"' ], bad => ['"x"'] },
	'int4range' => { good => [ '"[1,5)"', '"[1,4]"', '"empty"' ], bad => ['"[5,1)"'] },
	'tstzrange' => { good => [ '"[2026-03-04 00:00+00,)"', '"(,2026-07-01 12:00+02]"' ] },
	'point' => { good => [ '"(0.1,1234.56789012)"', '"(1,2)"' ], bad => ['"(1"'] },
	'jsonb' => { good => [ '{"a": [1, null]}', '1.0', '1.00', [ '"s"', '"s"' ], '[]' ] },
	'float8[]' => { good => [ [ '[[0.1], [1234.56789012]]', '{{0.1},{1234.56789012}}' ], '"{}"' ] },
	'public.citext' => { good => [ '"ab"', '"AB"', '"c"' ] },
	'public.hstore' => { good => [ '"a=>1"', '"b=>NULL, a=>2"', '""' ] },
	'public.ltree' => { good => [ '"a.b"', '"a"' ], bad => ['"a..b"'] },
	'odd.mood' => { good => [ '"sad"', '"glad"' ], bad => ['"cross"'] },
	'odd.digits' => { good => [ '"1"', '"22"', 3 ], bad => ['"x"'] },
	'odd.small' => { good => [ 1, 7, 60 ], bad => [ 101, -1 ] },
	'odd.smaller' => { good => [ 2, 7, 60 ], bad => [ 13, 101 ] },
	'odd.noted' => { good => [ '"a"', '"b"', '"c"' ], bad => ['"bad"'] },
	'odd.digits[]' => {
		good => [ [ '["1", null, "2"]', '{1,NULL,2}' ], [ '[]', '{}' ], '"{4,5}"' ],
		bad => [ [ '["1", "x"]', '{1,x}' ], '"{4,x}"' ] },
	'odd.noted[]' => { good => [ [ '["a", "d"]', '{a,d}' ], '"{e}"' ], bad => [ [ '["a", "bad"]', '{a,bad}' ] ] },
	'odd.few' => {
		good => [ [ '[1, 2]', '{1,2}' ], '"{3}"' ],
		bad => [ [ '[1, 2, 3]', '{1,2,3}' ], [ '[101]', '{101}' ] ] },
	'odd.pair' => {
		good => [ '{"a": "1", "b": 2, "c": 1234.56789012, "d": "1 day"}', '{"b": 7}', '{}' ],
		bad => [ '{"a": "x"}', '{"a": "1", "b": 101}' ] },
);

# Few enough keys that calls meet on them. The last of each list is never stored.
my %keys = (
	'integer' => [ 1, 2, 3, 4, 5, 6, 99 ],
	'numeric' => [ '1.0', '1.00', 2, '2.5', 3, 4, 99 ],
	'float8' => [ '0.1', '0.10000000000000002', '0.3', 1, 2, 3, 99 ],
	'text' => [ map { qq{"$_"} } qw(a A b c d e z) ],
	'date' => [ map { qq{"2026-03-0$_"} } 1 .. 7 ],
	'interval' => [ map { qq{"$_ days 01:00:00"} } 1 .. 7 ],
	'public.citext' => [ map { qq{"$_"} } qw(a A b B c d z) ],
	'public.ltree' => [ map { qq{"$_"} } qw(a a.b a.c b c d z) ],
	'odd.mood' => [ map { qq{"$_"} } qw(sad calm glad wild numb sly shy) ],
	'odd.digits' => [ map { qq{"$_"} } 1 .. 7 ],
	'odd.small' => [ 1 .. 7 ],
);

my %deltas = (
	'bigint' => [ 1, 5, -3, 1000 ],
	'smallint' => [ 1, 5, -3, 20_000 ],
	'odd.small' => [ 1, 5, -3, 45 ],
	'numeric(8,2)' => [ '0.01', '2.50', -3 ],
	'float8' => [ '0.1', '0.2', '-1234.56789012' ],
);

sub value
{
	my ($type, $spelling) = @_;
	my ($json, $text, $error) = ref $spelling ? @$spelling : ($spelling, $spelling =~ s/^"(.*)"$/$1/r);

	return { json => $json, error => $error } if $error;
	return { json => $json, sql => "NULL::$type", text => 'NULL::text' } if $json eq 'null';

	# Unlike a literal, this survives a change to the type's attributes.
	return { json => $json, sql => "jsonb_populate_record(NULL::$type, '$json')" } if $type eq 'odd.pair';
	return { json => $json, sql => literal($text) . "::$type", text => literal($text) . '::text' };
}

# The types with function checks come up most, since they run code in the middle of a call.
sub any_type { return pick(sort(keys %types), grep { /^odd/ } sort keys %types) }
sub key_type { return pick(sort keys %keys) }
sub counter_type { return pick(sort keys %deltas) }

sub good_value
{
	my ($type) = @_;
	return value($type, pick(@{ $types{$type}{good} }, 'null'));
}

sub bad_value
{
	my ($type) = @_;
	return $types{$type}{bad} ? value($type, pick(@{ $types{$type}{bad} })) : good_value($type);
}

sub key_values
{
	my ($type) = @_;
	return map { value($type, $_) } @{ $keys{$type} };
}

# The same string for two keys that the type holds equal.
sub key_identity
{
	my ($type, $value) = @_;
	return $type eq 'public.citext' ? lc $value->{json} : $value->{json} =~ s/\.0+$//r;
}

# The type's equality, whatever the search_path.
sub equals { return shift =~ /^public/ ? 'OPERATOR(public.=)' : q{=} }

sub delta { return pick(@{ $deltas{ shift() } }) }

1;
