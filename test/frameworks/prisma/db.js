import { PrismaPg } from '@prisma/adapter-pg';
import { PrismaClient } from './generated/index.js';

// Connects as the PG* variables say. Transactions get time to spare, for a busy machine.
export const prisma = new PrismaClient({
  adapter: new PrismaPg({ allowExitOnIdle: true }),
  errorFormat: 'minimal',
  transactionOptions: { maxWait: 120_000, timeout: 120_000 },
});
