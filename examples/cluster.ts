// On a Cluster, a namespace spreads over all masters. One with a {tag} stays in a slot, and allows MULTI.
import { Cluster } from 'ioredis';
import 'ioredis-packhash';
import { run } from './support/run';

run(async (url) => {
  const cluster = new Cluster([url]);

  await cluster.packMset('users', new Map(Array.from({ length: 10_000 }, (_, id) => [id, `user ${id}`])));
  const sizes = await Promise.all(cluster.nodes('master').map((node) => node.dbsize()));
  console.log(`${await cluster.packCount('users')} users in ${sizes.join(' + ')} Redis keys`);

  await cluster.packSet('{accounts}', 'a', 100);
  await cluster.multi().packDecrby('{accounts}', 'a', 30).packIncrby('{accounts}', 'b', 30).exec();
  console.log(`balances: ${(await cluster.packMget('{accounts}', 'a', 'b')).join(' and ')}`);

  await cluster.quit();
});
