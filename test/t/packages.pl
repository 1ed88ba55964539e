# Installed from a git clone, the PGXN archive or the Debian package, the extension runs the
# README's first example. Each goes into a private copy of a server that lacks it.
use strict;
use warnings;

use File::Basename qw(dirname);
use JSON::PP qw(decode_json);
use Manual qw(code_blocks check_sql);
use PostgreSQL::Test::Utils qw(slurp_file);
use Programs qw(output_of run_program);
use Test::More;
use TestNode qw(init_node);

# These builds check the packaging, so they need no optimizer.
$ENV{COPT} = '-O0';
$ENV{DEB_BUILD_OPTIONS} = 'noopt noautodbgsym';

my $work = PostgreSQL::Test::Utils::tempdir_short();
my ($version) = slurp_file('idempotency.control') =~ /^default_version = '(.*)'/m;
my ($first_example) = code_blocks('README.md', 'sql');

my $bindir = output_of($ENV{PG_CONFIG}, '--bindir');
my $staged_root = output_of('pg_config', '--bindir') =~ s/\Q$bindir\E\z//r;
my $root = "$work/root";

die 'pg_config on the PATH is not a staged server' if $staged_root eq '';
output_of('cp', '-a', $staged_root, $root);
my $node = init_node('packages', install_path => dirname("$root$bindir"));
$node->start;

sub check_install
{
	my ($name, @install) = @_;

	output_of('find', $root, '!', '-type', 'd', '-name', 'idempotency*', '-delete');
	$node->safe_psql('postgres', "CREATE DATABASE $name");
	is( $node->safe_psql($name, "SELECT name FROM pg_available_extensions WHERE name ~ 'idempotency'"),
		'', "$name: the server starts without the extension");

	output_of(@install);
	check_sql($node, $name, $name, $first_example);
	is($node->safe_psql($name, "SELECT extversion FROM pg_extension WHERE extname = 'idempotency'"),
		$version, "$name: the version is the control file's");
	return;
}

sub make_install
{
	my ($source) = @_;
	return ('make', '-C', $source, '-j2', 'install', "DESTDIR=$root");
}

# Tests run in a copy without history, so make a repository to clone.
output_of('.packaging/copy-sources', "$work/origin");
my @git = ('git', '-C', "$work/origin", '-c', 'user.name=test', '-c', 'user.email=test@localhost');
output_of(@git, @$_) for [qw(init)], [qw(add .)], [qw(commit --message=sources)];
output_of('git', 'clone', "file://$work/origin", "$work/clone");
check_install('git', make_install("$work/clone"));

# From the clone that was just built, whose object files must stay out.
output_of('make', '-C', "$work/clone", 'dist');
output_of('unzip', "$work/clone/idempotency-$version.zip", '-d', $work);
my $unpacked = "$work/idempotency-$version";
my $plain    = "idempotency-sql--$version.sql";
is(output_of('diff', '--recursive', '--brief', '--exclude=.git', "--exclude=$plain", "$work/origin", $unpacked),
	'', 'the archive holds the sources, and nothing else');
is(slurp_file("$unpacked/$plain"), slurp_file("$work/clone/$plain"), 'but the plain-SQL edition, as make builds it');
check_install('zip', make_install($unpacked));

SKIP:
{
	skip "make deb builds for Debian's servers", 1 if $bindir !~ m{^/usr/lib/postgresql/(\d+)/bin$};
	my $major = $1;

	output_of('make', '-C', $unpacked, 'deb');
	my ($deb) = glob "$unpacked/postgresql-$major-idempotency_$version-1_*.deb";
	like(output_of('dpkg-deb', '--field', $deb, 'Depends'),
		qr/\bpostgresql-$major\b/, 'the package depends on its server');
	check_install('deb', 'dpkg-deb', '--extract', $deb, $root);
	ok(-f "$root/usr/share/doc/postgresql-$major-idempotency/$_", "the package has $_")
	  for qw(README.md copyright docs/install.md);
}

my $meta = decode_json(slurp_file("$unpacked/META.json"));
my $provided = $meta->{provides}{idempotency};
ok($meta->{$_}, "META.json has the required $_") for qw(name abstract maintainer license);
is($meta->{'meta-spec'}{version}, '1.0.0', 'META.json names its specification');
like($meta->{version}, qr/^\d+\.\d+\.\d+$/, 'PGXN gets a semantic version');
ok(-f "$unpacked/$provided->{$_}", "the $_ in META.json exists") for qw(file docfile);

output_of('perl', '-pi', '-e', 's/^(default_version = ).*/$1\'99.0.0\'/', "$unpacked/idempotency.control");
my ($succeeded, $complaint) = run_program('make', '-C', $unpacked, 'dist');
ok(!$succeeded, 'make dist refuses a stale META.json');
like($complaint, qr/says \Q$version\E, but idempotency\.control says 99\.0\.0/, 'and says why');

done_testing();
