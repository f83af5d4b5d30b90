/** BITFIELD can reply with 64 bits, and Lua's numbers hold 53. So in a script, each wide field is also read in halves. */
import type { Data } from '../format/data';
import type { Reply } from '../ioredis/connection';

const WORDS: Partial<Record<string, number>> = { GET: 3, SET: 4, INCRBY: 4, OVERFLOW: 2 };

/** Gives the arguments to send, and a function that makes the real reply. Wrong arguments are left for Redis to find. */
export function widened(args: readonly Data[], toInteger: (digits: string) => Reply): [Data[], (all: Reply) => Reply] {
  const sent = args.slice(0, 1);
  /** For each reply: where it is, and where its halves are if it is wide. */
  const places: [own: number, halves?: number][] = [];
  for (let at = 1, count = 0; at < args.length;) {
    const name = String(args[at]).toUpperCase();
    const words = args.slice(at, (at += WORDS[name] ?? args.length));
    const [, sign, bits = '0'] = /^([iu])(5[3-9]|6[0-4])$/i.exec(String(words[1])) ?? [];
    const [, isIndex, number] = /^(#?)(\d+)$/.exec(String(words[2])) ?? [];
    if (sign === undefined || number === undefined) {
      sent.push(...words);
      if (name !== 'OVERFLOW') places.push([count++]);
      continue;
    }
    const [offset, high] = [Number(number) * (isIndex ? Number(bits) : 1), Number(bits) - 32];
    const halves = ['GET', `${sign}${high}`, String(offset), 'GET', 'u32', String(offset + high)];
    // SET replies with the old value, and the others with the new one.
    sent.push(...(name === 'SET' ? [...halves, ...words] : [...words, ...halves]));
    places.push(name === 'SET' ? [count + 2, count] : [count, count + 1]);
    count += 3;
  }
  const join = (all: Reply[], at: number) => (BigInt(all[at] as number) << 32n) + BigInt(all[at + 1] as number);
  const pick = (all: Reply[]) =>
    places.map(([own, halves]) =>
      halves === undefined || all[own] === null ? (all[own] ?? null) : toInteger(String(join(all, halves))),
    );
  return [sent, (all) => pick(all as Reply[])];
}
