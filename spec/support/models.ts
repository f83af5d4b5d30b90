import { learn } from '../../lib/compress/model/learn';
import { Model } from '../../lib/compress/model/model';
import { until } from './servers';

export function modelOf(samples) {
  const steps = learn(
    samples.map((sample) => Buffer.from(sample)),
    4096,
  );
  for (let step = steps.next(); ; step = steps.next()) if (step.done) return new Model(step.value as Buffer);
}

/** Stores a model and lists it as the newest, as a learner in another process does. */
export async function publish(redis, namespace, { id, bytes }) {
  const manifest = JSON.parse(await redis.get(`${namespace}:packhash`));
  const models = [...(manifest.models ?? []).filter((note) => note.id !== id), { id, entries: 1e6, ratio: 1 }];
  await redis.set(`${namespace}:packhash:model:${id}`, bytes);
  await redis.set(`${namespace}:packhash`, JSON.stringify({ ...manifest, models }));
}

/** Makes each master evict a few keys that no test needs, and leaves it under `policy` with no limit. */
export async function evictSomething(servers, policy) {
  await servers.onAll('config', 'resetstat');
  const redis = servers.connect();
  await Promise.all(Array.from({ length: 30 }, (_, i) => redis.set(`victim${i}`, '', 'EX', 1000)));
  await servers.configure({ 'maxmemory-policy': 'volatile-random', maxmemory: 1 });
  await until(async () => (await servers.keys('victim*')).length === 0);
  await servers.configure({ maxmemory: 0, 'maxmemory-policy': policy });
  redis.disconnect();
}
