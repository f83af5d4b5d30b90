/**
 * Reads one key with native commands, which cost the server about half of what a script does:
 *
 *   MULTI; MGET <bucket> <manifest>; GET <ordinary key>; HGET <hash> <field> …; TIME; EXEC
 *
 * The hashes are named from the header that this client saw last. The reply has the header as it is now, and counts
 * only if the two are equal. Anything unusual is left to the script.
 */
import { DEADLINE_TAG } from '../format/constants';
import { type Data, escape } from '../format/data';
import { hasDeadlines, hashesOf, type Header, parseHeader, UNGROWN } from '../format/header';
import { leafHint } from '../format/leaf-hint';
import { scratchName } from '../format/names';
import { isPlaceholder, typeOf } from '../format/types';
import type { Connection, Reply } from '../ioredis/connection';
import { isError } from '../server/failures';
import type { NativeReader, Operation } from './operation';

/** The headers of this many buckets are remembered. Any other bucket is taken to be like the last one that was read. */
const MOST_HEADERS = 16_384;

/** A try that fails costs a round trip, so this many of the following reads go straight to the script. */
const [SKIPS_AFTER_MISS, SKIPS_AFTER_REFUSAL] = [2, 1000];

/** The tag and the six bytes of a deadline. */
const DEADLINE_BYTES = 7;

const [MULTI, TIME, EXEC] = [['multi'], ['time'], ['exec']];

/** The native reads of one layout. */
export class NativeReads implements NativeReader {
  private readonly headers = new Map<string, Header>();
  private lastHeader = UNGROWN;
  /** The first read has no header to go by. A process that makes only one is quicker with the script. */
  private skips = 1;

  /** `manifest` has the name of the manifest and how its text starts, if scripts compare that too. */
  constructor(
    private readonly connection: Connection,
    private readonly manifest: { readonly name: string; readonly start: Buffer } | undefined,
  ) {}

  read(operation: Operation): Promise<Reply | undefined> | undefined {
    const { connection, manifest } = this;
    const { name, bucket, plainName, args, layout, rights } = operation;
    if (this.skips > 0 && this.skips--) return undefined;
    const field = args[0] as Data;
    const expected = this.headers.get(bucket) ?? this.lastHeader;
    const hashes = hashesOf(bucket, expected, expected.leaves > 1 ? operation.hint || leafHint(field) : 1);

    const headerRead = ['mget', bucket];
    if (manifest) headerRead.push(manifest.name);
    // While a slot moves, both of its nodes refuse a command that names a missing key, and this one always is.
    if (connection.isCluster) headerRead.push(scratchName(bucket));
    const commands: Data[][] = [MULTI, headerRead];
    if (plainName !== undefined) commands.push([name === 'get' ? 'get' : 'exists', plainName]);
    for (const hash of hashes) commands.push(['hget', hash, field]);
    // The server checks the rights to a command by running it. A GET of the ordinary key is there already.
    if (rights && rights[0] !== 'get') commands.push([...rights]);
    if (hasDeadlines(expected)) commands.push(TIME);
    commands.push(EXEC);

    const [shownName, shownKey = bucket] = operation.parent.describe(operation);
    return connection.transact(layout.db, bucket, commands, shownName, shownKey)?.then((replies) => {
      const reply = replies && this.judge(operation, expected, hashes.length, replies);
      if (reply === undefined) this.skips = replies ? SKIPS_AFTER_MISS : SKIPS_AFTER_REFUSAL;
      return reply;
    });
  }

  /** Gives what the script would have replied, or undefined if these replies do not tell. */
  private judge(operation: Operation, expected: Header, asked: number, replies: Reply[]): Reply | undefined {
    const { name, bucket, plainName, type } = operation;
    if (isError(replies[0])) return undefined;
    const [headerBytes, manifestText] = replies[0] as [Buffer | null, Buffer | null];
    const start = this.manifest?.start;
    if (
      start &&
      !(manifestText && manifestText.length > start.length && start.compare(manifestText, 0, start.length) === 0)
    )
      return undefined;
    const header = parseHeader(headerBytes);
    if (!header) return undefined;
    this.lastHeader = header;
    if (this.headers.size < MOST_HEADERS || this.headers.has(bucket)) this.headers.set(bucket, header);
    if (replies.some(isError)) return undefined;

    // An ordinary key wins over an entry.
    if (plainName !== undefined && name === 'get' && replies[1] !== null) return escape(replies[1] as Buffer);
    if (plainName !== undefined && name !== 'get' && Number(replies[1]) !== 0) return undefined;

    if (header.leaves !== expected.leaves || header.flags !== expected.flags) return undefined;
    const first = plainName === undefined ? 1 : 2;
    let stored = replies.slice(first, first + asked).find((found) => found !== null) as Buffer | undefined;
    if (!stored) return null;
    if (hasDeadlines(header) && stored[0] === DEADLINE_TAG && stored.length >= DEADLINE_BYTES) {
      const [seconds, micros] = replies.at(-1) as Buffer[];
      if (stored.readUIntBE(1, 6) < Number(seconds) * 1000 + Math.floor(Number(micros) / 1000)) return null;
      stored = stored.subarray(DEADLINE_BYTES);
    }
    return typeOf(stored) === type && !isPlaceholder(stored) ? stored : undefined;
  }
}
