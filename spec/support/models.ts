import { learn } from '../../lib/compress/model/learn';
import { Model } from '../../lib/compress/model/model';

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
