// Prints what node-postgres sees, for test/t/drivers.pl to judge.
'use strict';

const { Pool } = require('pg');

const AMOUNT = '12345678901234567890.1234567890';
const PAY = 'UPDATE wallets SET cents = cents + $1 WHERE id = $2 RETURNING cents';
const LEASE = "SELECT * FROM idempotency.lease('leases', $1, $2)";
const COMPLETE = "SELECT idempotency.complete('leases', $1, $2, $3, $4)";

const one = async (db, query, ...params) => (await db.query(query, params)).rows[0];
const show = (label, ...values) => console.log(`${label}: ${values.join(' ')}`);
const showError = async (label, ...call) =>
  show(label, await one(...call).then(() => 'no error', (error) => error.code));

async function runExecute(db) {
  const query = "SELECT * FROM idempotency.execute('executes', $1, $2, $3)";
  for (const label of ['execute', 'execute again']) {
    const row = await one(db, query, "it's é", PAY, JSON.stringify([100, 7]));
    show(label, row.executed, row.result.rows[0].cents);
  }
  await showError('execute with other params', db, query, "it's é", PAY, JSON.stringify([1, 7]));
}

async function runKeyed(db) {
  const text = `INSERT INTO entries (amount) VALUES ($1)
    RETURNING id, amount, at, idempotency.keyed('keyed', $2)`;
  const edit = "UPDATE entries SET edits = edits + $1 WHERE idempotency.keyed('keyed', $2)";

  // Values are compared as they arrive, since a Date has no microseconds.
  const types = { getTypeParser: () => (value) => Buffer.from(value).toString('hex') };
  for (const label of ['text', 'binary']) {
    const send = async (options) => (await db.query({ text, values: [AMOUNT, label], ...options })).rows[0];
    const raw = { types, binary: label === 'binary' };
    const [first, again, parsed] = [await send(raw), await send(raw), await send({})];
    const same = ['id', 'amount', 'at'].every((column) => first[column] === again[column]);
    const isTrue = (value) => ['74', '01'].includes(value);
    show(`keyed in ${label}`, isTrue(first.keyed), isTrue(again.keyed), same, parsed.id, parsed.amount);
  }
  await showError('keyed with other params', db, text, '1', 'text');
  const count = async () => (await db.query(edit, [1, 'edit'])).rowCount;
  show('keyed row count', await count(), await count());
}

async function runClaim(pool) {
  const query = "SELECT * FROM idempotency.claim('claims', 'c-1', $1)";
  await showError('claim in autocommit', pool, query, { cents: 20 });
  const db = await pool.connect();
  for (const label of ['claim rolled back', 'claim', 'claim again']) {
    await db.query('BEGIN');
    let { claimed, result } = await one(db, query, { cents: 20 });
    if (claimed) {
      const paid = await one(db, 'UPDATE wallets SET cents = cents + 20 RETURNING cents::int');
      result = (await one(db, "SELECT idempotency.complete('claims', 'c-1', $1)", paid)).complete;
    }
    await db.query(label === 'claim rolled back' ? 'ROLLBACK' : 'COMMIT');
    show(label, claimed, result.cents);
  }
  db.release();
}

async function runLease(db, other) {
  const lease = await one(db, LEASE, 'l-1', '1 minute');
  show('lease', lease.claimed, lease.attempt);
  await showError('lease while held', other, LEASE, 'l-1', '1 minute');
  await showError('complete with a wrong fence', other, COMPLETE, 'l-1', null, lease.fence - 1, null);
  await one(other, COMPLETE, 'l-1', { id: 9 }, lease.fence, Buffer.from([0, 255]));
  const replay = await one(db, LEASE, 'l-1', '1 minute');
  show('lease again', replay.claimed, replay.result.id, replay.body.toString('hex'));
}

async function runTransactionTraps(pool) {
  const db = await pool.connect();
  await db.query('BEGIN');
  const lease = await one(db, LEASE, 'l-2', '1 minute');
  await showError('lease never committed', db, COMPLETE, 'l-2', null, lease.fence, null);
  await db.query('ROLLBACK');
  db.release();

  const once = "SELECT idempotency.once('messages', 'm-1')";
  await one(pool, once);
  await one(pool, 'UPDATE wallets SET cents = NULL').catch(() => {});
  show('once after pool.query and failed work', (await one(pool, once)).once);

  // The pool has one connection, and await has it.
  const { fence } = await one(pool, LEASE, 'l-3', '1 minute');
  await Promise.all([
    showError('await in a full pool', pool, "SELECT idempotency.await('leases', 'l-3', '200 ms')"),
    one(pool, COMPLETE, 'l-3', null, fence, null),
  ]);
}

async function runValueTraps(db) {
  const execute = "SELECT * FROM idempotency.execute('values', $1, $2, $3)";
  await showError('[] as params', db, execute, 'v-1', 'SELECT 1', []);
  await showError('[1, 7] as params', db, execute, 'v-2', PAY, [1, 7]);
  show('[] as jsonb', (await one(db, 'SELECT $1::jsonb::text AS sent', [])).sent);

  const big = await one(db, `SELECT result, result #>> '{rows,0,id}' AS text
    FROM idempotency.execute('values', 'v-3', 'SELECT 9007199254740993 AS id')`);
  show('a big number', big.result.rows[0].id, big.text);

  await one(db, LEASE, 'l-4', 30000);
  const left = await one(db, `SELECT round(extract(epoch FROM lease_until - now()) / 3600) AS hours
    FROM idempotency.lookup('leases', 'l-4')`);
  show('hours in a lease of 30000', left.hours);
  show('make_key', (await one(db, 'SELECT idempotency.make_key($1, $2)', 7, 'a')).make_key);
  show('half a pair', (await one(db, 'SELECT to_hex(ascii($1)) AS sent', '\ud83d')).sent);
}

async function main() {
  const [first, second] = [new Pool({ max: 1 }), new Pool({ max: 1 })];
  const pid = async () => (await one(first, 'SELECT pg_backend_pid() AS pid')).pid;

  show('one backend', (await pid()) === (await pid()));
  await runExecute(first);
  await runKeyed(first);
  await runClaim(first);
  await runLease(first, second);
  await runTransactionTraps(first);
  await runValueTraps(first);
  await Promise.all([first.end(), second.end()]);
}

main();
