// Two tests that use the same keys.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { prisma } from './db.js';
import { createOrder } from './orders.js';
import './setup.js';

for (const name of ['first', 'second']) {
  test(name, async () => {
    const request = new Request('http://127.0.0.1/orders', {
      method: 'POST', headers: { 'Idempotency-Key': 'test' }, body: '{"item": "lamp"}',
    });
    const response = await createOrder(request, { id: 1 });

    assert.equal(response.status, 201);
    assert.deepEqual(await prisma.order.findMany(), [await response.json()], 'the order is missing');
    assert.deepEqual(await prisma.$queryRaw`SELECT attempt FROM idempotency.lease('charges', 'test', '1 minute')`, [{ attempt: 1 }]);
  });
}
