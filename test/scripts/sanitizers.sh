# shellcheck shell=bash
# Sourced after make_scratch: the builds and servers that follow use AddressSanitizer and UBSan.
: "${root:?}" "${scratch:?}"
chmod a+rx "$scratch"

# Started by a library's first malloc, ASan can deadlock in glibc's locale code. An empty
# library that is initialised first starts it sooner.
gcc -shared -fsanitize=address -Wl,-z,initfirst -x c /dev/null -o "$scratch/start-asan.so"

export COPT='-O1 -fsanitize=address,undefined -fno-sanitize-recover=all'

# The server never frees its start-up memory, and measures its stack by the addresses of locals.
ASAN_OPTIONS=abort_on_error=1:detect_leaks=0:detect_stack_use_after_return=0

# The server's own code is not instrumented. Overwriting freed memory makes it fail on any that
# the extension hands it.
export ASAN_OPTIONS+=:max_free_fill_size=4096:free_fill_byte=127
export UBSAN_OPTIONS=abort_on_error=1:print_stacktrace=1
SERVER_WRAPPER="env LD_PRELOAD=$(gcc -print-file-name=libasan.so):$scratch/start-asan.so"
export SERVER_WRAPPER

# Usage: build_module NAME [FLAG...]
# Builds test/fuzz/NAME.c as $scratch/NAME.so.
build_module() {
	gcc -shared -fPIC -g -D_GNU_SOURCE -isystem "$("$PG_CONFIG" --includedir-server)" "${@:2}" \
		"$root/test/fuzz/$1.c" -o "$scratch/$1.so"
}

# Shows palloc's chunks to ASan, in the SQL suites and in TAP tests. Needs PostgreSQL 14 or 15.
show_palloc() {
	build_module visible_palloc -O2 -fno-omit-frame-pointer
	export TEMP_CONFIG=$scratch/visible_palloc.conf
	echo "session_preload_libraries = '$scratch/visible_palloc.so'" >"$TEMP_CONFIG"
	SERVER_SETTINGS="$(cat "$TEMP_CONFIG")
${SERVER_SETTINGS:-}"
	export SERVER_SETTINGS
}
