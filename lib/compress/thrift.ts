import type { ModelNote } from '../format/manifest';

/** A new model may need at most this share of the bytes that the values take now. */
export const MOST_SHARE = 0.94;

/** Each recent model multiplies that share by this, and counts half as much after each HALF_LIFE_MS. */
const PER_RECENT_MODEL = 0.85;
const HALF_LIFE_MS = 24 * 3600 * 1000;

/** A model is learned again when the namespace has grown this many times, unless it came from over LARGE entries. */
const GROWTH = 3;
const LARGE = 5000;

export const isOutgrown = (note: ModelNote, entries: number) =>
  note.entries <= LARGE && entries >= note.entries * GROWTH;

/**
 * Decides how much a model for changed values has to save. While ids and dates rise, a fresh model is always a little
 * better than the last, and soon no better. So each model that appears, from any client, raises the bar for some days.
 */
export class Thrift {
  private newest: ModelNote | undefined;
  /** A client cannot tell the age of the first model that it sees, and takes it to be new. */
  private recent = 1;
  private at: number | undefined;

  /** The most that a successor of `newest` may need, as a share of what that needs. `now` is in milliseconds. */
  mostShare(newest: ModelNote, now = performance.now()): number {
    this.recent *= 0.5 ** ((now - (this.at ?? now)) / HALF_LIFE_MS);
    if (this.newest && this.newest.id !== newest.id && !isOutgrown(this.newest, newest.entries)) this.recent++;
    this.newest = newest;
    this.at = now;
    return MOST_SHARE * PER_RECENT_MODEL ** this.recent;
  }
}
