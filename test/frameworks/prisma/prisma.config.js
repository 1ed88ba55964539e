import { PrismaPg } from '@prisma/adapter-pg';

// With an adapter here, `prisma generate` doesn't download the schema engine.
export default {
  experimental: { adapter: true },
  engine: 'js',
  adapter: async () => new PrismaPg({}),
};
