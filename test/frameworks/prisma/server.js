// The shop that WrappedShop.pm describes.  Usage: server.js PORT
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { idempotently } from './idempotent.js';

async function handle(request, tx) {
  const { id } = await tx.order.create({ data: { item: 'lamp' } });
  const then = request.headers.get('X-Then');

  if (then === 'raise') throw new Error('The handler failed');
  if (then === 'empty') return new Response(null, { status: 204 });
  if (/^\d+$/.test(then)) return new Response(null, { status: Number(then) });
  if (then.startsWith('ID')) await tx.$executeRaw`SELECT raise_sqlstate(${then})`;
  if (then === 'wait') await tx.$executeRaw`SELECT pg_advisory_xact_lock(1)`;
  if (then === 'rescue') return tx.$executeRaw`SELECT 1 / 0`.catch(() => new Response(null, { status: 403 }));
  if (then === 'lease') {
    const [{ fence }] = await tx.$queryRaw`SELECT fence FROM idempotency.lease('charges', 'c-1', '1 minute')`;
    await tx.$executeRaw`SELECT idempotency.complete('charges', 'c-1', fence => ${fence})`;
  }
  return new Response(Buffer.concat([Buffer.from(`${id} `), Buffer.from(await request.arrayBuffer())]), {
    status: 201,
    headers: { 'Content-Type': request.headers.get('Content-Type'), Location: `/orders/${id}` },
  });
}

const server = createServer(async (incoming, outgoing) => {
  const { method, headers, url } = incoming;
  const request = new Request(`http://127.0.0.1${url}`, { method, headers, body: await buffer(incoming) });
  const response = await idempotently(request, headers['x-user'], (tx) => handle(request, tx)).catch((error) => {
    console.error(error.message);
    return new Response(null, { status: 500 });
  });

  outgoing.writeHead(response.status, Object.fromEntries(response.headers));
  outgoing.end(Buffer.from(await response.arrayBuffer()));
});
server.listen(Number(process.argv[2]), '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`));
