EXTENSION = idempotency
ROOT := $(dir $(firstword $(MAKEFILE_LIST)))
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(ROOT)$(EXTENSION).control)

# Matches in the source tree, which differs from the current directory in a VPATH build.
files = $(patsubst $(ROOT)%,%,$(sort $(wildcard $(ROOT)$(1))))

# A part may use only those before it, as "make lint" checks. The install script has this order too.
PARTS = common citus store exec keys statement rehearse upsert work admin
SOURCES = $(call files,src/*.c) $(foreach part,$(PARTS),$(call files,src/$(part)/*.c))
DECLARATIONS = $(filter-out $(TABLES),$(foreach part,$(PARTS),$(call files,src/$(part)/*.sql)))
TABLES = src/store/tables.sql $(NEW_TABLES)
NEW_TABLES = src/store/scope_tables.sql

# The release that this version updates: see "Versions" in docs/design.md.
PREVIOUS = 0.1.0
CREATE_SQL = $(EXTENSION)--$(EXTVERSION).sql
UPDATE_SQL = $(EXTENSION)--$(PREVIOUS)--$(EXTVERSION).sql

# The plain-SQL edition: see src/plain/README.md. A part may use only those before it.
PLAIN_SQL = $(EXTENSION)-sql--$(EXTVERSION).sql
PLAIN_PARTS = install common digest store keys lookup stream values execute target increment events put work admin

MODULE_big = $(EXTENSION)
OBJS = $(SOURCES:.c=.o)
DATA = $(call files,src/released/*.sql)
DATA_built = $(CREATE_SQL) $(UPDATE_SQL)
EMBEDDED = $(patsubst %.pgsql,%.inc,$(call files,src/*/*.pgsql))
PG_CPPFLAGS = -I$(ROOT)src -Isrc
EXTRA_CLEAN = build $(EMBEDDED) $(PLAIN_SQL)

# All of a server's libraries share one namespace, where ours could stand in for another's function.
PG_CFLAGS = -fvisibility=hidden

# Code that JIT inlined could not call our hidden functions, and ours are too big to gain from it.
override with_llvm = no

REGRESS = $(basename $(notdir $(call files,sql/*.sql)))
REGRESS_OPTS = --load-extension=$(EXTENSION) --encoding=UTF8 --no-locale
ISOLATION = $(basename $(notdir $(call files,test/specs/*.spec)))
ISOLATION_OPTS = --load-extension=$(EXTENSION) --encoding=UTF8 --no-locale --inputdir=$(ROOT)test

PG_CONFIG ?= pg_config
PGXS := $(wildcard $(shell $(PG_CONFIG) --pgxs 2>/dev/null))

# The targets at the end install PostgreSQL themselves, so they must work without it.
ifdef PGXS
include $(PGXS)
else
NO_PGXS = "$(PG_CONFIG) --pgxs" found nothing: install postgresql-server-dev-all, or set PG_CONFIG
all:
	@echo 'Built only $(PLAIN_SQL). For the extension, $(NO_PGXS)' >&2
install installcheck clean:
	$(error $(NO_PGXS))
endif

.PHONY: plain
all plain: $(PLAIN_SQL)

$(PLAIN_SQL): src/plain/build.pl $(PLAIN_PARTS:%=src/plain/%.sql) src/update.sql $(TABLES) $(DECLARATIONS)
	perl $< $(EXTVERSION) $(filter-out $<,$^) > $@.new && mv $@.new $@

$(OBJS): $(call files,src/*.h) $(call files,src/*/*.h) $(EMBEDDED)

# The 0.1.0 catalog declares every function in C, so the library carries the SQL of those that are
# mostly SQL. Each file becomes a string literal.
%.inc: %.pgsql
	sed 's/[\\"]/\\&/g; s/.*/"&\\n"/' $< > $@

# A VPATH build starts without the objects' directories.
$(shell mkdir -p $(dir $(OBJS)))

$(CREATE_SQL): src/module.sql $(TABLES) $(DECLARATIONS)
	cat $^ > $@

# Replacing a function or a view in place keeps its grants, and the users' objects that name it.
$(UPDATE_SQL): src/module.sql src/update.sql $(NEW_TABLES) $(DECLARATIONS) src/update_grants.sql
	sed -E 's/^CREATE (FUNCTION|PROCEDURE|VIEW) /CREATE OR REPLACE \1 /' $^ > $@

# 0.1.0 installed JIT bitcode, which the server would go on inlining in place of the new library.
.PHONY: remove-bitcode
install uninstall: remove-bitcode
remove-bitcode:
	rm -rf '$(DESTDIR)$(pkglibdir)/bitcode/$(EXTENSION)' '$(DESTDIR)$(pkglibdir)/bitcode/$(EXTENSION).index.bc'

# For developers: see docs/testing.md.
.PHONY: test torture model-check test-all sanitize fuzz coverage demo bench lint format

test:
	@test/scripts/install-packages server test
	@test/scripts/run-tests $(TESTS)

torture:
	@test/scripts/install-packages server test
	@CRASH_ROUNDS=$${CRASH_ROUNDS:-200} test/scripts/run-tests admin_crash.pl

model-check:
	@test/scripts/install-packages model
	@test/model/run

test-all:
	@test/scripts/install-packages server
	@test/scripts/test-versions 14 15 16 17 18

sanitize:
	@test/scripts/install-packages server test
	@test/scripts/sanitize $(TESTS)

fuzz:
	@test/scripts/install-packages server test
	@test/scripts/fuzz

coverage:
	@test/scripts/install-packages server test coverage
	@test/scripts/coverage $(TESTS)

demo:
	@test/scripts/install-packages server
	@test/scripts/with-server test/demo/run

bench:
	@test/scripts/install-packages server test bench
	@SERVER_SETTINGS="$$(cat test/bench/server.conf)" test/scripts/with-server test/bench/run $(SECTIONS)

lint:
	@test/scripts/install-packages server lint
	@test/scripts/lint $(LINTERS)

FILES = $(call files,src/*.[ch]) $(call files,src/*/*.[ch])

format:
	clang-format -i $(FILES)

# Packages: see docs/install.md.
.PHONY: dist deb

dist:
	@test/scripts/install-packages dist
	@.packaging/build-zip $(EXTVERSION)

deb:
	@test/scripts/install-packages server deb
	@PG_CONFIG=$(PG_CONFIG) .packaging/build-deb $(EXTVERSION)

# What the tests of the examples, drivers, frameworks, packages and other extensions need.
.PHONY: test-clients
test coverage: test-clients

test-clients:
	@test/scripts/install-packages server manual frameworks dist deb
	@test/scripts/install-packages neighbours
	@test/scripts/install-node-modules
