import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { learn } from '../../lib/compress/model/learn';
import { Model } from '../../lib/compress/model/model';
import { until } from './servers';

const [SOURCE, CACHE] = ['../../lib/compress/model', '../../build/models'].map((path) => join(__dirname, path));

/** A model of these values. It is learned once, and kept under build/ until the values or the code of models change. */
export function modelOf(values) {
  const samples = [...values].map((value) => Buffer.from(value));
  const hash = createHash('sha1');
  for (const file of readdirSync(SOURCE)) hash.update(readFileSync(join(SOURCE, file)));
  for (const sample of samples) hash.update(`${sample.length}:`).update(sample);
  const file = join(CACHE, hash.digest('hex'));
  if (!existsSync(file)) {
    const steps = learn(samples, 4096);
    let step = steps.next();
    while (!step.done) step = steps.next();
    // Another worker must not read half a file.
    mkdirSync(CACHE, { recursive: true });
    writeFileSync(`${file}.${process.pid}`, step.value as Buffer);
    renameSync(`${file}.${process.pid}`, file);
  }
  return new Model(readFileSync(file));
}

/**
 * Switches compression on and gives the namespace a model of these values, with no learning. The client's next write
 * uses the model, and the client learns no other in the background. Resolves to the model.
 */
export async function giveModel(redis, namespace, values, options = {}) {
  const model = modelOf(values);
  await redis.packDefine(namespace, { compress: true, ...options });
  await publish(redis, namespace, model);
  await redis.packDefine(namespace);
  return model;
}

/** Stores a model and lists it as the newest, as a learner in another process does. By default no values drift from it. */
export async function publish(redis, namespace, { id, bytes }, { entries = 1e6, ratio = 1 } = {}) {
  const manifest = JSON.parse(await redis.get(`${namespace}:packhash`));
  const models = [...(manifest.models ?? []).filter((note) => note.id !== id), { id, entries, ratio }];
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
