// Takes batches of events that arrive twice and out of order.  Usage: node webhook_consumer.js PORT
'use strict';

const { isUtf8 } = require('node:buffer');
const http = require('node:http');
const { Pool } = require('pg');

const MAX_BODY_BYTES = 1024 * 1024;

// The body reaches PostgreSQL as text, because JSON.parse would round ids above 2^53.
// Unlike jsonb, the type json accepts every escape, and gives each event back as it was written.
const SPLIT_EVENTS = 'SELECT value::text AS event FROM json_array_elements($1)';

const SET_ASIDE = `
  INSERT INTO unreadable_events
  SELECT sha256(convert_to(event, 'UTF8')), event FROM unnest($1::text[]) AS event ORDER BY 1
  ON CONFLICT DO NOTHING`;

const COUNT_VIEWS = `
  SELECT count(*) FILTER (WHERE applied)::int AS counted,
         coalesce(array_agg(key) FILTER (WHERE mismatch), '{}') AS reused_ids
  FROM idempotency.increment_batch('webhooks/views', 'item_views', (
         SELECT coalesce(jsonb_agg(jsonb_build_object(
                  'key', id,
                  'match', jsonb_build_object('item', item, 'day', day),
                  'deltas', jsonb_build_object('views', views))), '[]')
         FROM jsonb_to_recordset($1) AS e (id text, type text, item bigint, day date, views bigint)
         WHERE type = 'item.viewed'),
       on_mismatch => 'skip')`;

// A deletion is stored as a tombstone, so that a late update can't bring the customer back.
const STORE_CUSTOMERS = `
  SELECT (inserted + updated)::int AS stored, stale::int
  FROM idempotency.put('customers', (
         SELECT coalesce(jsonb_agg(jsonb_build_object(
                  'id', customer, 'version', version, 'email', email,
                  'deleted', type = 'customer.deleted')), '[]')
         FROM jsonb_to_recordset($1) AS e (type text, customer bigint, version bigint, email text)
         WHERE type IN ('customer.updated', 'customer.deleted')),
       version => '{version}')`;

const pool = new Pool();
pool.on('error', (error) => console.error(error));

// Matches a whole surrogate pair, or captures \u0000 or half a pair, or matches any other escape.
const ESCAPE = /\\ud[89ab]..\\ud[c-f]..|\\(u0000|ud[89a-f]..)|\\./gi;
const fitsJsonb = (text) => [...text.matchAll(ESCAPE)].every(([, captured]) => !captured);

async function consume(request) {
  if (request.method !== 'POST') return [405, { error: 'POST an array of events' }];

  const chunks = [];
  let size = 0;
  for await (const chunk of request) {
    size += chunk.length;
    if (size <= MAX_BODY_BYTES) chunks.push(chunk);
  }
  if (size > MAX_BODY_BYTES) return [413, { error: 'Send fewer events at a time' }];

  // toString would turn every invalid byte into U+FFFD, and so make different ids equal.
  const body = Buffer.concat(chunks);
  if (!isUtf8(body)) return [400, { error: 'Send UTF-8' }];

  // One event that jsonb can't hold would fail the whole batch, each time that it was delivered.
  const texts = (await pool.query(SPLIT_EVENTS, [body.toString()])).rows.map(({ event }) => event);
  const unreadable = texts.filter((text) => !fitsJsonb(text));
  const events = `[${texts.filter(fitsJsonb).join(',')}]`;

  // Each call is atomic and safe to repeat, so they need no transaction around them.
  if (unreadable.length > 0) await pool.query(SET_ASIDE, [unreadable]);
  const views = await pool.query(COUNT_VIEWS, [events]);
  const customers = await pool.query(STORE_CUSTOMERS, [events]);
  return [200, { ...views.rows[0], ...customers.rows[0], set_aside: unreadable.length }];
}

function failure(error) {
  // Bad data will never succeed. Anything else may, when the sender tries again.
  if (/^(22|23|54|ID008)/.test(error.code)) return [400, { error: error.message }];
  console.error(error);
  return [503, { error: 'Send the batch again' }];
}

const server = http.createServer(async (request, response) => {
  const [status, document] = await consume(request).catch(failure);
  response.writeHead(status, { 'Content-Type': 'application/json' });
  response.end(JSON.stringify(document));
});

server.listen(Number(process.argv[2]), '127.0.0.1', () => {
  console.log(`Listening on http://127.0.0.1:${server.address().port}`);
});
