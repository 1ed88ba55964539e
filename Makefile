EXTENSION = idempotency
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(dir $(firstword $(MAKEFILE_LIST)))$(EXTENSION).control)

# In dependency order, which is also the order of the install script.
PARTS = common store keys state work admin
SOURCES = src/module.c $(foreach part,$(PARTS),$(sort $(wildcard src/$(part)/*.c)))
DECLARATIONS = src/module.sql $(foreach part,$(PARTS),$(sort $(wildcard src/$(part)/*.sql)))

MODULE_big = $(EXTENSION)
OBJS = $(SOURCES:.c=.o)
DATA_built = $(EXTENSION)--$(EXTVERSION).sql
PG_CPPFLAGS = -Isrc

REGRESS = $(basename $(notdir $(sort $(wildcard sql/*.sql))))
REGRESS_OPTS = --load-extension=$(EXTENSION) --encoding=UTF8 --no-locale

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): $(wildcard src/*.h src/*/*.h)

$(DATA_built): $(DECLARATIONS)
	cat $^ > $@
