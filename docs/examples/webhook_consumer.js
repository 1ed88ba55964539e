// Takes batches of events that arrive twice and out of order.  Usage: node webhook_consumer.js PORT
'use strict';

const http = require('node:http');
const { Pool } = require('pg');

const MAX_BODY_BYTES = 1024 * 1024;

// The body reaches PostgreSQL as text, because JSON.parse would round ids above 2^53.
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

async function consume(request) {
  if (request.method !== 'POST') return [405, { error: 'POST an array of events' }];

  const chunks = [];
  let size = 0;
  for await (const chunk of request) {
    size += chunk.length;
    if (size <= MAX_BODY_BYTES) chunks.push(chunk);
  }
  if (size > MAX_BODY_BYTES) return [413, { error: 'Send fewer events at a time' }];
  const events = Buffer.concat(chunks).toString();

  // Each call is atomic and safe to repeat, so the two need no transaction around them.
  const views = await pool.query(COUNT_VIEWS, [events]);
  const customers = await pool.query(STORE_CUSTOMERS, [events]);
  return [200, { ...views.rows[0], ...customers.rows[0] }];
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
