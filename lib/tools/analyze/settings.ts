/** What a higher listpack limit alone would save on hashes, sets and sorted sets, with nothing packed. */
import { asListpack, plainBytes, sum } from './estimate';
import { HIGHEST_LIMIT, type Sample } from './inspect';
import type { Server } from './server';

/** A change of a server setting, and the bytes that it would save. */
export interface SettingAdvice {
  name: string;
  from: number;
  to: number;
  saving: number;
}

/** The lowest higher limit that brings nearly all that the highest would, if that is more than `least`. */
export function raise(name: string, from: number, least: number, savingAt: (to: number) => number) {
  const offers = [HIGHEST_LIMIT / 4, HIGHEST_LIMIT / 2, HIGHEST_LIMIT]
    .filter((to) => to > from)
    .map((to): SettingAdvice => ({ name, from, to, saving: Math.round(savingAt(to)) }));
  const enough = Math.max(least, ...offers.map(({ saving }) => 0.9 * saving));
  return offers.find(({ saving }) => saving > enough) ?? null;
}

/** The setting that would save the most on keys of one type. Each sample stands for its `keys`. */
export function bestSetting(
  type: string,
  samples: readonly (Sample & { keys: number })[],
  least: number,
  server: Server,
): SettingAdvice | null {
  // Redis 6 has ziplists in place of listpacks, and sets have neither before Redis 7.2.
  const stem = [`${type}-max-listpack`, `${type}-max-ziplist`].find((start) => server.config.has(`${start}-value`));
  if (stem === undefined) return null;
  const [entries, value] = [Number(server.config.get(`${stem}-entries`)), Number(server.config.get(`${stem}-value`))];
  const fits = ({ length, items }: Sample, most: number, longest: number) =>
    items.length > 0 && length <= most && items.every((item) => item.length <= longest);
  const tables = samples.filter((sample) => sample.isTable && sample.memory > 0 && !fits(sample, entries, value));
  const savingWith = (most: number, longest: number) =>
    sum(tables, (one) =>
      fits(one, most, longest) ? one.keys * (plainBytes(one, server) - asListpack(one, server)) : 0,
    );
  const byValue = raise(`${stem}-value`, value, least, (to) => savingWith(entries, to));
  return raise(`${stem}-entries`, entries, byValue?.saving ?? least, (to) => savingWith(to, value)) ?? byValue;
}
