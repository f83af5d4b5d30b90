import { PackError } from '../errors';
import { toBuffer, toValue } from '../format/data';

/** zlib reads the whole dictionary for every value that it compresses, so a larger one costs time. */
export const DEFAULT_DICTIONARY_BYTES = 8 * 1024;

/** Training reads this much of each sample and of all samples, which bounds its time and memory. */
export const SAMPLE_BYTES = 4096;
const TOTAL_BYTES = 2 * 1024 * 1024;

/** A match shorter than this saves next to nothing. */
const GRAM = 6;

/** Long enough to carry a small record's skeleton whole, so that one match covers much of it. */
const SEGMENT = 160;

interface Segment {
  readonly text: string;
  /** Its distinct substrings of GRAM bytes, as indexes into the counts. */
  readonly grams: number[];
  score: number;
}

function read(samples: Iterable<unknown>): string[] {
  const texts: string[] = [];
  let total = 0;
  for (const sample of samples) {
    const text = toBuffer(toValue(sample)).toString('latin1', 0, SAMPLE_BYTES);
    if (text !== '') texts.push(text);
    total += Math.max(text.length, 1);
    if (total >= TOTAL_BYTES) break;
  }
  return texts;
}

/** Cuts the samples into segments, and counts for each gram how many samples have it. */
function index(texts: string[]): { segments: Segment[]; counts: number[] } {
  const ids = new Map<string, number>();
  const counts: number[] = [];
  const segments: Segment[] = [];
  for (const text of texts) {
    const grams: number[] = [];
    for (let at = 0; at + GRAM <= text.length; at++) {
      const gram = text.slice(at, at + GRAM);
      const id = ids.get(gram) ?? ids.size;
      ids.set(gram, id);
      grams.push(id);
    }
    for (const id of new Set(grams)) counts[id] = (counts[id] ?? 0) + 1;
    const length = Math.ceil(text.length / Math.max(1, Math.round(text.length / SEGMENT)));
    for (let at = 0; at < text.length; at += length) {
      const own = grams.slice(at, Math.max(at, at + length - GRAM + 1));
      segments.push({ text: text.slice(at, at + length), grams: [...new Set(own)], score: 0 });
    }
  }
  return { segments, counts };
}

/**
 * Greedy set cover: repeatedly takes the segment with the highest score per byte. A gram scores one
 * for each other sample that has it, and nothing once it is in the dictionary.
 */
export function train(samples: Iterable<unknown>, size: number): Buffer {
  const { segments, counts } = index(read(samples));
  if (segments.length === 0)
    throw new PackError('INVALID_ARGUMENT', 'Training needs at least one sample that is not empty');
  const worth = ({ text, grams }: Segment) =>
    grams.reduce((sum, id) => sum + Math.max(0, (counts[id] ?? 0) - 1), 0) / text.length;
  for (const segment of segments) segment.score = worth(segment);
  segments.sort((a, b) => a.score - b.score);

  // DEFLATE codes near matches in fewer bits, so the best segments go last.
  let dictionary = '';
  for (let best = segments.pop(); best && dictionary.length < size; best = segments.pop()) {
    // Scores only fall. So if the best segment is still the best after rescoring, the others need no rescoring.
    best.score = worth(best);
    if (best.score < (segments.at(-1)?.score ?? 0)) {
      segments.splice(rank(segments, best.score), 0, best);
    } else if (best.score > 0 || dictionary === '') {
      dictionary = best.text + dictionary;
      for (const id of best.grams) counts[id] = 0;
    }
  }
  return Buffer.from(dictionary.slice(-size), 'latin1');
}

/** Where a score belongs among segments sorted by theirs. */
function rank(segments: readonly Segment[], score: number): number {
  let [low, high] = [0, segments.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((segments[middle]?.score ?? 0) < score) low = middle + 1;
    else high = middle;
  }
  return low;
}
