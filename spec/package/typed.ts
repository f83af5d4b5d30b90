// Compiled against the installed package, and never run.
import { Cluster, Redis } from 'ioredis';
import { PackError, PackHash, type UpdateOptions, withPack } from 'ioredis-packhash';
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

  await redis.packSet('n', 'a', 1, (_error, reply) => reply?.toLowerCase());
  await redis.packSet('n', 'a', 1, 'GET', (_error, old) => old?.length);
  await (seconds ? redis : cluster).packSet('n', 'a', 1, 'EX', 5, 'NX');
  await redis.packMset('n', new Map<string, number>());
  await redis.packGet('n', 'a', (_error, value) => value?.toUpperCase());
  await redis.packSet('n', 'a', 1, 'EX', 5, (error) => error instanceof PackError && error.code === 'BUCKET_FULL');
  await redis.packDel('n', 'a', 'b', (_error, deleted) => deleted?.toFixed());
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

interface Names {
  ada: string;
  grace?: Buffer;
}

export async function useListsAndCallbacks(redis: Redis, names: Names, ids: readonly string[]) {
  resolvesTo<'OK'>()(redis.packMset('n', names));
  resolvesTo<'OK'>()(redis.packMset('n', {} as Record<string, number>));
  resolvesTo<'OK'>()(redis.packMset('n', ids));
  resolvesTo<'OK'>()(redis.packMset('n', 'a', 1, ...ids));
  resolvesTo<number>()(redis.packExists('n', ...ids));
  resolvesTo<(Buffer | null)[]>()(redis.packMgetBuffer('n', 'a', 2));
  resolvesTo<string | null>()(redis.packGetex('n', 'a', 'PERSIST'));
  resolvesTo<number>()(redis.packPexpireat('n', 'a', 5, 'XX', 'GT'));

  await redis.packMset('n', names, (_error, reply) => reply?.toLowerCase());
  await redis.packMsetnx('n', 'a', 1, (_error, set) => set?.toFixed());
  await redis.packMget('n', ids, (_error, values) => values?.[0]?.toUpperCase());
  await redis.packGetexBuffer('n', 'a', 'EX', 5, (_error, value) => value?.readUInt8());
  await redis.packExpire('n', 'a', 5, (_error, set) => set?.toFixed());
  await redis.packExpire('n', 'a', 5, 'NX', (_error, set) => set?.toFixed());
  await redis.packScan('n', 0, 'COUNT', 5, (_error, page) => page?.[1].join());

  // @ts-expect-error: a value is not an object
  await redis.packMset('n', { a: {} });
}

export async function useLocksAndLimits(
  redis: Redis | Cluster,
  amount: string,
  by: 'BYINT' | 'BYFLOAT',
  more: string[],
) {
  resolvesTo<'OK' | null>()(redis.packSet('n', 'a', 1, 'IFEQ', Buffer.of(1), 'PX', 5));
  resolvesTo<Buffer | null>()(redis.packSetBuffer('n', 'a', 1, 'KEEPTTL', 'GET', 'ifne', 2));
  resolvesTo<number>()(redis.packDelex('n', 'a'));
  resolvesTo<number>()(redis.packDelex('n', 'a', 'IFNE', 1));
  resolvesTo<'OK'>()(redis.packSetex('n', 'a', amount, 1));
  resolvesTo<Buffer | null>()(redis.packGetsetBuffer('n', 'a', 1));
  resolvesTo<number>()(redis.packMsetnx('n', { a: 1 }));
  resolvesTo<number>()(redis.packMsetex('n', 2, ...more, 'NX', 'EX', 5));

  resolvesTo<[number, number]>()(redis.packIncrex('n', 'a'));
  resolvesTo<[number, number]>()(redis.packIncrex('n', 'a', 'ENX', 'EX', 5, 'byint', amount, 'SATURATE'));
  resolvesTo<[string, string]>()(redis.packIncrex('n', 'a', 'UBOUND', amount, 'BYFLOAT', 0.5));
  resolvesTo<[number, number] | [string, string]>()(redis.packIncrex('n', 'a', by, 1));
  resolvesTo<[number, number] | [string, string]>()(redis.packIncrex('n', 'a', ...more));
  await redis.packIncrex('n', 'a', 'BYINT', 2, (_error, reply) => reply?.[0].toFixed());
  await redis.packIncrex('n', 'a', 'BYFLOAT', 0.5, (_error, reply) => Number(reply?.[0]));
  await redis.packDelex('n', 'a', 'IFEQ', 1, (_error, deleted) => deleted?.toFixed());
  await redis.packMsetex('n', 1, 'a', 1, 'KEEPTTL', (_error, set) => set?.toFixed());
  await redis
    .multi()
    .packIncrex('n', 'a', 'EX', 5)
    .packDelex('n', 'a')
    .packUnlink('n', more)
    .packStrlen('n', 'a')
    .exec();

  const options: UpdateOptions = { ttl: null, retries: 3 };
  resolvesTo<string | null>()(redis.packUpdate('n', 'a', async (old) => (old ? null : 1), options));
  resolvesTo<Buffer | null>()(redis.packUpdateBuffer('n', 'a', (old) => old?.subarray(1)));
  redis.packScanStream('n', { match: '*', count: 5 }).pause();

  // @ts-expect-error: IFEQ needs a value
  await redis.packDelex('n', 'a', 'IFEQ');
  // @ts-expect-error: one condition at most
  await redis.packSet('n', 'a', 1, 'NX', 'IFEQ', 1);
  // @ts-expect-error: a value is not an object
  await redis.packUpdate('n', 'a', () => ({}));
  // @ts-expect-error: not a step of a pipeline
  redis.pipeline().packUpdate('n', 'a', () => 1);
  // @ts-expect-error: not a step of a pipeline
  redis.pipeline().packScanStream('n');
}
