// Makes the page's keyed writes and falls into its traps, and prints what happens.  Usage: calls.js EDITION
import { setTimeout } from 'node:timers/promises';
import { prisma } from './db.js';
import { idempotently, sqlstate } from './idempotent.js';
import { refund, refundWithOnce } from './wallets.js';

const explain = (error) =>
  sqlstate(error) ?? error.meta?.driverAdapterError?.cause.type ?? (error.code || error.name);
const balance = async (id) => (await prisma.wallet.findUnique({ where: { id } })).cents;
const value = async (query) => Object.values((await query)[0])[0];

// Locks the wallet until all six wait, one for the row and the others for the key.
async function together(id, call) {
  let answers;
  let ended = false;
  await prisma.$transaction(async (tx) => {
    await tx.$executeRaw`SELECT FROM wallets WHERE id = ${id} FOR UPDATE`;
    answers = Promise.all(Array.from({ length: 6 }, () => call().catch(explain).finally(() => { ended = true; })));
    while (!ended && await value(tx.$queryRaw`SELECT count(*) < 6 FROM pg_locks WHERE NOT granted`)) await setTimeout(10);
  });
  return [...new Set((await answers).map((answer) => answer?.cents ?? answer ?? 'done'))];
}

async function show(name, ...calls) {
  const answers = [];
  for (const call of calls) answers.push(await call().then((answer) => JSON.stringify(answer) ?? 'done').catch(explain));
  console.log(`${name}: ${answers.join(' ')}`);
}

await prisma.wallet.createMany({ data: [1, 2, 3].map((id) => ({ id, cents: 0 })) });

await show('once, six at a time', () => together(1, () => refundWithOnce('o-1', 1, 500)), () => balance(1));
await show('once with another amount', () => refundWithOnce('o-1', 1, 900), () => balance(1));
await show('once with no wallet, then with one', () => refundWithOnce('o-2', 9, 5), () => refundWithOnce('o-2', 1, 5), () => balance(1));

const execute = () => value(prisma.$queryRaw`SELECT result -> 'rows' FROM idempotency.execute('refunds', 'e-1',
  'UPDATE wallets SET cents = cents + $1 WHERE id = 3 RETURNING cents', ${JSON.stringify([7])}::jsonb)`);
await show('execute', execute, execute, () => balance(3));

for (const [name, text] of [['an escaped zero', 'a\0'], ['half a pair', 'a\ud83d']]) {
  await show(`${name} as jsonb`, () => prisma.$queryRaw`SELECT idempotency.once('s', 'k', ${JSON.stringify({ text })}::jsonb)`);
}

const failing = () => idempotently(
  new Request('http://127.0.0.1/', { method: 'POST', headers: { 'Idempotency-Key': 'outside' } }), 1, async () => {
    await prisma.order.create({ data: { item: 'outside' } });
    throw new RangeError();
  });
await show('a write outside tx', failing, failing, () => prisma.order.count({ where: { item: 'outside' } }));

const lease = (db, key) => value(db.$queryRaw`SELECT fence FROM idempotency.lease('charges', ${key}, '1 minute')`);
const state = (key) => value(prisma.$queryRaw`SELECT state FROM idempotency.lookup('charges', ${key})`);
await show('a lease in a transaction that fails', () => prisma.$transaction(async (tx) => {
  await lease(tx, 'l-1');
  throw new RangeError();
}), () => state('l-1'));

const fences = [await lease(prisma, 'l-2'), await lease(prisma, 'l-3')];
await show('a fence', async () => typeof fences[0], async () => fences[0]);
await show('void from $queryRaw', () => prisma.$queryRaw`SELECT idempotency.release('charges', 'l-2', ${fences[0]})`, () => state('l-2'));
await show('void from $executeRaw', () => prisma.$executeRaw`SELECT idempotency.release('charges', 'l-3', ${fences[1]})`, () => state('l-3'));
await show('arrays as jsonb', ...[[1, 7], [], '[1, 7]'].map((json) => () => value(prisma.$queryRaw`SELECT ${json}::jsonb`)));
await show('the code of an error', () => refundWithOnce('o-1', 1, 900).catch((error) => error.code));

await show('keyed, six at a time', () => together(2, () => refund('k-1', 2, 500)), () => balance(2));

if (process.argv[2] === 'extension') {
  await show('keyed after a later write', () => refund('k-2', 2, 1), () => refund('k-1', 2, 500), () => balance(2));
  await show('keyed with another amount', () => refund('k-1', 2, 900));
  await show('keyed with no wallet, then with one', () => refund('k-3', 9, 1), () => refund('k-3', 2, 1));

  const raise = () => prisma.$executeRaw`UPDATE wallets SET cents = cents + 1 WHERE idempotency.keyed('gifts', 'g-1')`;
  await show('keyed row count', raise, raise, () => balance(2));

  const script = 'UPDATE wallets SET cents = cents + 1';
  await show('regclass',
    () => value(prisma.$queryRaw`SELECT relation FROM idempotency.rehearse(${script})`),
    () => value(prisma.$queryRaw`SELECT relation::text FROM idempotency.rehearse(${script})`));

  // The adapter gives a number no type, so the cast to bigint stands for Prisma's native engine.
  await show('a priority with no type, as bigint, and cast',
    () => value(prisma.$queryRaw`SELECT submitted FROM idempotency.submit('mail', 'm-1', priority => ${5})`),
    () => value(prisma.$queryRaw`SELECT submitted FROM idempotency.submit('mail', 'm-2', priority => ${5}::bigint)`),
    () => value(prisma.$queryRaw`SELECT submitted FROM idempotency.submit('mail', 'm-2', priority => ${5}::bigint::integer)`));
}
await prisma.$disconnect();
