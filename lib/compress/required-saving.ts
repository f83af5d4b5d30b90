import type { ModelNote } from '../format/manifest';
import { ANY_SAVING, type Goal } from './training';

/** Each recent model multiplies the share that the next may need by this, and counts half as much after HALF_LIFE_MS. */
const PER_RECENT_MODEL = 0.85;
const HALF_LIFE_MS = 24 * 3600 * 1000;

/** Values have not drifted until they take at least this many times what the model promised. */
const LEAST_DRIFT = 1.1;

/** A model is learned again when the namespace has grown this many times, unless it came from over LARGE entries. */
const GROWTH = 3;
const LARGE = 5000;

export const isOutgrown = (note: ModelNote, entries: number) =>
  note.entries <= LARGE && entries >= note.entries * GROWTH;

/**
 * Decides how much a model for changed values has to save. While ids and dates rise, a fresh model is always a little
 * better than the last, and soon no better. So each model that appears, from any client, raises the bar for some days.
 */
export class RequiredSaving {
  private newest: ModelNote | undefined;
  /** A client cannot tell the age of the first model that it sees, and takes it to be new. */
  private recent = 1;
  private at: number | undefined;

  /** What a successor of `newest` has to achieve when values have drifted. `now` is in milliseconds. */
  after(newest: ModelNote, now = performance.now()): Goal {
    this.recent *= 0.5 ** ((now - (this.at ?? now)) / HALF_LIFE_MS);
    if (this.newest && this.newest.id !== newest.id && !isOutgrown(this.newest, newest.entries)) this.recent++;
    this.newest = newest;
    this.at = now;
    const mostShare = ANY_SAVING.mostShare * PER_RECENT_MODEL ** this.recent;
    return { mostShare, aboveRatio: newest.ratio * Math.max(LEAST_DRIFT, 1 / mostShare) };
  }
}
