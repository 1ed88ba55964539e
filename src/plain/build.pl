#!/usr/bin/perl
# Usage: build.pl VERSION FILE...
# Prints the plain-SQL edition. The files in this folder are its own, and the others are the
# extension's declarations. README.md says what is taken from each.
use strict;
use warnings;

my ($version, @files) = @ARGV;

# The extension's tables and views that this edition has too.
my @shared = qw(keys _work _policies _work_states pending failures increments stats policies streams);
my %shared = map { $_ => 1 } @shared;

sub slurp
{
	my ($file) = @_;
	open my $in, '<', $file or die "$file: $!\n";
	my $text = do { local $/ = undef; <$in> };
	close $in;
	return $text;
}

my %text      = map  { $_ => slurp($_) } @files;
my ($frame)   = grep { m{plain/install\.sql$} } @files;
my ($update)  = grep { m{src/update\.sql$} } @files;
my @own       = grep { m{src/plain/[^/]+$} && $_ ne $frame } @files;
my $extension = join q{}, @text{ grep { !m{src/plain/[^/]+$} && $_ ne $update } @files };

# Each declaration, by kind, with the comment that follows it.
my (%functions, %relations);
while ($extension =~ /^CREATE (FUNCTION|PROCEDURE|TABLE|VIEW) idempotency\.(\w+)(.*?;)\n(COMMENT ON .*?';)$/msg)
{
	my ($kind, $name, $rest, $comment) = ($1, $2, $3, $4);
	if ($kind eq 'TABLE' || $kind eq 'VIEW')
	{
		my $create = $kind eq 'TABLE' ? 'CREATE TABLE IF NOT EXISTS' : 'CREATE OR REPLACE VIEW';
		$relations{$kind} .= "$create idempotency.$name$rest\n$comment\n\n" if delete $shared{$name};
	}
	elsif ($rest !~ /"any"/)
	{
		my ($signature, $labels) = $rest =~ /\A(.*?)\s*LANGUAGE c(.*?)\s*(?:SUPPORT|SET|AS) /s or die "$name: not in C\n";
		$functions{$name} = { signature => $signature, labels => $labels, comment => $comment };
	}
}
die "not declared by the extension: @{[ sort keys %shared ]}\n" if %shared;

# PL/pgSQL gives its text arguments the collation of the caller's column, which may ignore case.
sub with_bytewise_arguments
{
	my ($signature, $body) = @_;
	my ($inputs) = $signature =~ /\A(.*?)(?:\bOUT |\bRETURNS |\z)/s;
	my ($n, $copies) = (0, q{});

	for my $argument (split /,/, $inputs)
	{
		$n++;
		$copies .= qq{    $1 pg_catalog.$2 COLLATE pg_catalog."C" := \$$n;\n} if $argument =~ /(\w+) (text\b(?:\[\])?)/;
	}
	return $copies ? "DECLARE\n${copies}BEGIN\n$body;\nEND" : $body;
}

sub function
{
	my ($kind, $name, $head, $body) = @_;
	my $declared = $head =~ s/\A\(\.\.\.\)// ? $functions{$name} // die "$name: not declared by the extension\n" : undef;

	if (defined $body)
	{
		my $path = $head =~ s/\s*KEEP search_path// ? q{} : ' SET search_path = pg_catalog, pg_temp';
		$body = with_bytewise_arguments($declared->{signature}, $body) if $declared;
		$head .= "\nLANGUAGE plpgsql$path AS \$\$\n#variable_conflict use_variable\n$body \$\$";
	}
	$head = "$declared->{signature}\n   $declared->{labels}$head" if $declared;
	return "CREATE OR REPLACE $kind idempotency.$name$head;" . ($declared ? "\n$declared->{comment}" : q{});
}

my $bodies = join "\n", @text{@own};
$bodies =~ s{^CREATE[ ](FUNCTION|PROCEDURE)[ ]idempotency\.(\w+) (.*?) (?: \s AS[ ]\$\$\n (.*?) [ ]\$\$ )? ;$}
	{function($1, $2, $3, $4)}msgex;

my %parts = (
	VERSION   => $version,
	HELPERS   => join(q{ }, $bodies =~ /^CREATE OR REPLACE FUNCTION idempotency\.(_\w+)/mg),
	TABLES    => $relations{TABLE},
	UPDATE    => $text{$update} =~ s/^--.*\n//mgr,
	FUNCTIONS => $bodies =~ s/\@RELATIONS\@/join q{,}, @shared/er,
	VIEWS     => $relations{VIEW});
print $text{$frame} =~ s/@([A-Z]+)@/$parts{$1}/gr;
