/*
 * sql.h
 *	  Running the extension's own SQL.  The caller is connected to SPI.
 */
#ifndef IDEMPOTENCY_SQL_H
#define IDEMPOTENCY_SQL_H

#include "executor/spi.h"

/* The row count of what SPI has just run, or an error if its status is a failure. */
extern uint64 sql_checked_count(int status);

/* Runs a statement that is planned for this one use, and returns its row count. */
extern uint64 sql_run(const char *text, int count, Oid *types, Datum *values);

/* Makes a plan that lasts as long as the session. */
extern SPIPlanPtr sql_keep(const char *text, int count, Oid *types);

/* Runs a plan, and returns its row count. */
extern uint64 sql_run_plan(SPIPlanPtr plan, Datum *values, const char *nulls);

/* A value of the last statement's result that is not NULL.  Columns count from 1. */
extern Datum sql_value(uint64 row, int column);

#endif
