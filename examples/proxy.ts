// Packs the keys of a node-redis application while it runs. The application is only given another URL.
import { Redis } from 'ioredis';
import 'ioredis-packhash';
import { serve } from 'ioredis-packhash/proxy';
import { createClient } from 'redis';
import { run } from './support/run';

const VISITORS = 20_000;

const routes = { 'packed:cart': { match: 'cart:*' } };

/** Knows nothing of packing. It keeps adding items to carts, and checks each cart that it reads. */
async function startShop(url: string) {
  const client = await createClient({ url }).connect();
  const counts = new Array<number>(VISITORS).fill(0);
  const tally = { visits: 0, wrong: 0, isOpen: true };
  const cartOf = (visitor: number) => JSON.stringify({ visitor, currency: 'EUR', items: counts[visitor] });

  async function visit(visitor: number): Promise<void> {
    const cart = await client.get(`cart:${visitor}`);
    if (cart !== (counts[visitor] ? cartOf(visitor) : null)) tally.wrong++;
    counts[visitor] = (counts[visitor] ?? 0) + 1;
    await client.setEx(`cart:${visitor}`, 3600, cartOf(visitor));
    tally.visits++;
  }

  await Promise.all(counts.map((_, visitor) => visit(visitor)));
  const serving = (async () => {
    while (tally.isOpen) await visit(tally.visits % VISITORS);
    await client.close();
  })();
  return async function stop() {
    tally.isOpen = false;
    await serving;
    return tally;
  };
}

run(async (url) => {
  const proxy = await serve({ url, routes });
  const stopShop = await startShop(proxy.url);

  // This is what `npx ioredis-packhash move packed:cart` does.
  const admin = new Redis(url);
  const before = await admin.dbsize();
  const { moved } = await admin.packMove('packed:cart');
  console.log(`${moved} carts moved, from ${before} Redis keys into ${await admin.dbsize()}`);

  const { visits, wrong } = await stopShop();
  console.log(`${visits - VISITORS} visits meanwhile, ${wrong} wrong carts`);
  await Promise.all([proxy.close(), admin.quit()]);
});
