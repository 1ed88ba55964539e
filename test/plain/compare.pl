# Usage: compare.pl OUTPUT_DIR FILE...
# Runs tests against the plain-SQL edition, on the server that the environment names.
# "The plain-SQL edition" in docs/testing.md states the rule by which their output is judged.
use strict;
use warnings;

use Cwd            qw(getcwd);
use File::Basename qw(dirname);
use File::Path     qw(make_path);
use List::Util     qw(any first);
use Time::HiRes    qw(time);

my ($output, @files) = @ARGV;
my $root = getcwd;

sub slurp
{
	my ($file) = @_;
	open my $in, '<', $file or die "$file: $!\n";
	my $text = do { local $/ = undef; <$in> };
	close $in;
	return $text;
}

sub spew
{
	my ($file, $text) = @_;
	make_path(dirname($file));
	open my $out, '>', $file or die "$file: $!\n";
	print {$out} $text;
	close $out or die "$file: $!\n";
	return;
}

sub run
{
	my (@command) = @_;
	open my $from, '-|', @command or die "$command[0]: $!\n";
	my $text = do { local $/ = undef; <$from> };
	return (close $from, $text);
}

sub psql
{
	my ($database, @arguments) = @_;
	my ($succeeded, $text) = run(qw(psql -XAtq -v ON_ERROR_STOP=1), $database, @arguments);
	die "psql failed: @arguments\n" if !$succeeded;
	return split /\n/, $text;
}

# Each line of the list is a word, a pattern for the names of tests, and a pattern for statements.
my @differences;
for (grep { !/^(#|$)/ } split /\n/, slurp('test/plain/differences'))
{
	my ($word, $tests, $statements) = split q{ }, $_, 3;
	$statements //= '^';
	push @differences, { word => $word, tests => qr{/(?:$tests)$}, statements => qr/$statements/s, line => $_ };
}

sub listed
{
	my ($word, $file, $statement) = @_;
	return any { $_->{word} eq $word && $file =~ $_->{tests} && $statement =~ $_->{statements} } @differences;
}

# The edition is installed by a role that only owns the database. "reduced" has the extension, less what that lacks.
my $names = <<~'SQL';
	SELECT 'ROUTINE ' || oid::regprocedure FROM pg_proc WHERE pronamespace = 'idempotency'::regnamespace AND proname !~ '^_'
	UNION SELECT 'VIEW ' || oid::regclass FROM pg_class
	WHERE relnamespace = 'idempotency'::regnamespace AND relkind = 'v' AND relname !~ '^_'
	SQL
system(qw(make --silent plain)) == 0 or die "make plain failed\n";
my ($version) = slurp('idempotency.control') =~ /^default_version = '(.*)'/m;
local $ENV{PLAIN_SQL} = "$root/idempotency-sql--$version.sql";
psql('postgres', map { ('-c', $_) } 'CREATE ROLE plain_owner LOGIN', 'CREATE DATABASE plain OWNER plain_owner',
	'CREATE DATABASE reduced');
psql('plain',   '-U', 'plain_owner', '-f', $ENV{PLAIN_SQL});
psql('reduced', '-c', 'CREATE EXTENSION idempotency');
my %present = map  { $_ => 1 } psql('plain', '-c', $names);
my @absent  = grep { !$present{$_} } psql('reduced', '-c', $names);
psql('reduced', map { ('-c', "ALTER EXTENSION idempotency DROP $_; DROP $_") } @absent);
my $absent = join q{|}, map { /^ROUTINE \w+\.(\w+)/ ? "\\b$1\\(" : /\.(\w+)/ && "(?:FROM |TABLE |\\.)$1\\b" } @absent;
$absent .= '|pg_temp\.taken\(';

# A statement ends with a line that ends in ";", ":code" or "\gset" outside dollar quotes. In a spec it is a line.
sub statements
{
	my ($file) = @_;
	my (@statements, $quote);
	my $open = 0;

	for my $line (split /^/, slurp($file))
	{
		$open ? $statements[-1] .= $line : push @statements, $line;
		for my $tag ($line =~ /(\$[a-z]*\$)/g)
		{
			$quote = !$quote ? $tag : $tag eq $quote ? undef : $quote;
		}
		$open = $file =~ /sql$/ && ($quote || $line !~ /(?:;|:code|\\gset.*|\\gexec)$|^(?:\\|--|$)/);
	}
	return @statements;
}

# Runs a script in a database, and returns its output.
sub output_of
{
	my ($database, $file, $script) = @_;
	my ($name, $suffix) = $file =~ m{(\w+)\.(\w+)$};
	my $place = "$output/$database";
	my ($runner, $folder) = $suffix eq 'sql' ? qw(regress/pg_regress sql) : qw(isolation/pg_isolation_regress specs);
	my $pgxs = (run($ENV{PG_CONFIG}, '--pgxs'))[1];

	spew("$place/$folder/$name.$suffix", $script);
	spew("$place/expected/$name.out",    q{});
	symlink "$root/test", "$place/test";

	# The helpers in test/lib name functions that are absent.
	local $ENV{PGOPTIONS} = '-c check_function_bodies=off';

	# Nothing matches the empty expected file, and newer runners say so on standard error.
	run('sh', '-c', 'exec "$0" "$@" 2>&1', dirname($pgxs) . "/../test/$runner",
		'--bindir=', '--use-existing', "--dbname=$database", "--inputdir=$place", "--outputdir=$place", $name);
	return slurp("$place/results/$name.out");
}

# What no test can expect of this edition: the process that holds a key, how soon it gave up on a large
# result, the schema of a user's type, and the owner's name. The server also words a missing privilege itself.
sub masked
{
	my ($text) = @_;
	return $text =~ s/(holds it), in (?:session|process) \w+/$1/gr =~ s/It has \d+ bytes or more/It has too many bytes/gr
	  =~ s/\btype \w+\.(?=\w)/type /gr =~ s/(permission denied for table) (?:idempotency\.)?(?:keys|_work|_policies)\b/$1 keys/gr
	  =~ s/^HINT:  Have the extension's owner call idempotency.grant_access.*\n//mgr
	  =~ s/^(?:LINE \d+:|QUERY: | *\^$).*\n//mgr =~ s/"plain_owner"/"postgres"/gr =~ s/ +$//mgr =~ s/^-{3,}$/---/mgr;
}

sub codes_only
{
	my ($text) = @_;
	return $text =~ s/^(?:ERROR|DETAIL|HINT):.*\n|(?<=\b[0-9I][0-9A-Z]{4}) .*//mgr;
}

# Leaves only the SQLSTATEs of the errors of statements whose wording differs.
sub without_wording
{
	my ($file, $text, @statements) = @_;

	for my $echo (map { s/^\n//mgr } grep { listed('wording', $file, $_) } @statements)
	{
		$text =~ s/\Q$echo\E\K((?:(?!^(?:SELECT|--) ).*\n)*)/codes_only("$1")/mge;
	}
	return $text;
}

my %tally = (passed => 0, failed => 0);
for my $file (grep { !listed('file', $_, q{}) } @files)
{
	my $began  = time;
	my @all    = statements($file);
	my @kept   = grep { !listed('skip', $file, $_) } @all;
	my $script = join q{}, @kept;
	$script =~ s/$_->{statements}//g for grep { $_->{word} eq 'cut' && $file =~ $_->{tests} } @differences;
	my $own    = $file =~ m{^test/plain/};
	my $stored = $own || ($script eq join(q{}, @all) && $script !~ $absent);
	my $expected =
	  $stored ? slurp($file =~ s{(?:sql|specs)/(\w+)\.\w+$}{expected/$1.out}r) : output_of('reduced', $file, $script);
	my $got = output_of('plain', $file, $script);

	($expected, $got) = map { without_wording($file, masked($_), @kept) } $expected, $got if !$own;
	spew("$output/expected", $expected);
	spew("$output/got",      $got);
	my ($same, $diff) = run(qw(diff -U2), '--label', "$file, expected", '--label', "$file, got", "$output/expected", "$output/got");
	$tally{ $same ? 'passed' : 'failed' }++;
	$tally{diffs} .= $diff;
	printf "%-6s %-40s %5d ms, against %s\n", $same ? 'ok' : 'FAILED', $file, 1000 * (time - $began),
	  $stored ? 'its expected file' : 'the extension';

	# A line of the list that no longer applies to anything would hide the next fault.
	for my $difference (grep { $file =~ $_->{tests} } @differences)
	{
		$difference->{used} ||= any { $_ =~ $difference->{statements} } @all;
	}
}
if (my $stale = first { defined $_->{used} && !$_->{used} } @differences)
{
	print "FAILED test/plain/differences has a line that matches no statement: $stale->{line}\n";
	$tally{failed}++;
}
spew("$output/regression.diffs", $tally{diffs} // q{});
unlink "$output/$_/regression.diffs" for qw(plain reduced);
spew("$output/tally", "$tally{passed} $tally{failed} 0\n");
