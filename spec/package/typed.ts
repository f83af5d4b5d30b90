// Compiled against the installed package, and never run.
import { Cluster, Redis } from 'ioredis';
import { PackError, PackHash, withPack } from 'ioredis-packhash';
import { KeyvPackhash } from 'ioredis-packhash/keyv';
import { Keyv } from 'keyv';

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
declare function resolvesTo<Wanted>(): <Actual>(
  promise: Promise<Actual>,
  ...same: Same<Actual, Wanted> extends true ? [] : [never]
) => void;

export async function use(redis: Redis, cluster: Cluster, seconds: string) {
  resolvesTo<'OK'>()(redis.packSet('n', 1, Buffer.of(1), 'EX', seconds));
  resolvesTo<'OK' | null>()(cluster.packSet('n', 'a', 1, 'nx', 'PX', 5));
  resolvesTo<string | null>()(redis.packSet('n', 'a', 1, 'KEEPTTL', 'GET', 'XX'));
  resolvesTo<Buffer | null>()(redis.packGetBuffer('n', 'a'));
  resolvesTo<(string | null)[]>()(withPack(redis).packMget('n', ['a', 2]));
  resolvesTo<[string, string[]]>()(redis.packScan('n', 0, 'MATCH', '*', 'COUNT', 5));
  resolvesTo<boolean>()(new PackHash(cluster, { expectedKeys: 5 }).has('a'));

  await redis.packSet('n', 'a', 1, (error, reply) => reply?.toLowerCase());
  await redis.packSet('n', 'a', 1, 'GET', (error, old) => old?.length);
  await (seconds ? redis : cluster).packSet('n', 'a', 1, 'EX', 5, 'NX');
  await redis.packMset('n', new Map<string, number>());
  await redis.packGet('n', 'a', (error, value) => value?.toUpperCase());
  await redis.packSet('n', 'a', 1, 'EX', 5, (error) => error instanceof PackError && error.code === 'BUCKET_FULL');
  await redis.packDel('n', 'a', 'b', (error, deleted) => deleted?.toFixed());
  await redis.multi().packIncr('n', 'a').get('b').packExpire('n', 'a', 5, 'NX').exec();
  for await (const [key, value] of redis.packEntries('n')) key.concat(value);
  (await redis.packImport('n', { prefix: 'a:', expectedKeys: 5 })).imported.toFixed();

  // @ts-expect-error: a value is not an object
  await redis.packSet('n', 'a', {});
  // @ts-expect-error: EX needs a time
  await redis.packSet('n', 'a', 1, 'EX');
  // @ts-expect-error: no such option
  await redis.packDefine('n', { size: 5 });
  // @ts-expect-error: not a step of a pipeline
  redis.pipeline().packCount('n');

  return new Keyv(new KeyvPackhash(redis));
}
