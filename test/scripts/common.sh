# shellcheck shell=bash
# Sourced by the scripts that start servers: a scratch directory, and a user to run them as.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")

# Resolved now, because a staged server's pg_config will come first on the PATH.
PG_CONFIG=$(realpath -s "$(command -v "${PG_CONFIG:-pg_config}")")
export PG_CONFIG

# The calling make's variables and the user's connection settings must not reach our servers.
unset MAKEFLAGS MAKELEVEL DESTDIR PGDATA PGHOSTADDR PGOPTIONS PGSERVICE PGSSLMODE

# PostgreSQL refuses to run as root. Unlike "postgres", "nobody" can't harm a real cluster.
server_user=$(id -un)
((EUID != 0)) || server_user=nobody

as_server_user() {
	if ((EUID == 0)); then
		setpriv --reuid "$server_user" --regid "$(id -g "$server_user")" --clear-groups "$@"
	else
		"$@"
	fi
}

# Makes $scratch, which goes at exit together with any server inside.
make_scratch() {
	scratch=$(mktemp -d -t idempotency.XXXXXX)
	trap remove_scratch EXIT
	trap 'exit 130' INT TERM HUP PIPE
}

# Also stages a server with the extension there, and puts it first on the PATH.
make_install() {
	make_scratch
	bindir=$("$root/test/scripts/stage" "$scratch/install")
	PATH=$bindir:$PATH
}

remove_scratch() {
	find "$scratch" -name postmaster.pid -printf '%h\n' | while read -r data; do
		as_server_user env -C / "$bindir/pg_ctl" stop --silent --mode=immediate -D "$data" || true
	done
	rm -rf "$scratch"
}
