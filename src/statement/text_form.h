/*
 * text_form.h
 *	  Values as text that is the same under any settings, and reads back exactly.
 *
 * A value's text form is what its type prints with DateStyle ISO, IntervalStyle postgres,
 * TimeZone UTC, shortest exact floats, hexadecimal bytea, lc_monetary C and qualified names.
 * A binary form would not do: that of an array or a row holds OIDs, which a restore changes.
 */
#ifndef IDEMPOTENCY_TEXT_FORM_H
#define IDEMPOTENCY_TEXT_FORM_H

/* Which settings a type's text depends on.  Each includes those before it. */
typedef enum TextNeeds
{
	TEXT_NEEDS_NOTHING,
	TEXT_NEEDS_FORMATS,
	TEXT_NEEDS_ALL
} TextNeeds;

extern TextNeeds text_form_needs(Oid type);

/* False for a type, such as an anonymous record, that can be printed but not read. */
extern bool text_form_is_readable(Oid type);

/* These fix the settings until text_form_end is called with their result, or an error. */
extern int text_form_begin_writing(TextNeeds needs);
extern int text_form_begin_reading(TextNeeds needs);
extern void text_form_end(int settings);

/* Prints a value that is not NULL, in the current memory context. */
extern char *text_form_write(Oid type, Datum value);

#endif
