import { type Data, sha1 } from '../format/data';
import { parseManifest } from '../format/manifest';
import { Names, type Scheme } from '../format/names';
import { encodeSettings } from '../format/settings';
import type { Connection, Payload, Reply, ScriptName, Server } from '../ioredis/connection';
import { CLUSTER_CONCURRENCY } from '../fan-out';
import { DEFAULT_RESHARD_TIMEOUT, runScript } from '../server/retry';

const BUCKETS_PER_SCRIPT = 1024;

/** The text of a manifest, or undefined for none, the server's clock when it was read, and this one's when it was asked for. */
export interface Reading {
  readonly text: string | undefined;
  readonly time: number;
  readonly sentAt: number;
}

/** Where a namespace lives: its client, database and names. */
export class Location {
  reshardTimeout = DEFAULT_RESHARD_TIMEOUT;
  /** Whether its keys may be on different servers. Known once the namespace has been opened. */
  isSpread = true;
  readonly names: Names;

  constructor(
    readonly connection: Connection,
    readonly db: number,
    readonly name: string,
    scheme?: Scheme,
  ) {
    this.names = new Names(connection.prefix, name, scheme);
  }

  /** How many consecutive buckets one script can be given. */
  get span(): number {
    return this.isSpread ? 1 : BUCKETS_PER_SCRIPT;
  }

  /** How many such scripts are worth having in flight. */
  get concurrency(): number {
    return this.isSpread ? CLUSTER_CONCURRENCY : 1;
  }

  /** What lua/includes/parse_settings.lua reads, for a script that stores nothing. */
  get readingSettings(): string {
    return encodeSettings({ isCluster: this.connection.isCluster });
  }

  /** The masters that can hold the namespace's keys. Each gives null for a command that it refuses. */
  get servers(): Server[] {
    const { connection, db, names } = this;
    if (this.isSpread) return connection.askMasters(db);
    return [async (command, ...args) => (await connection.ask(db, names.manifest, command, ...args)) ?? null];
  }

  /** This location, with this way of naming buckets. */
  addressed(scheme: Scheme): Location {
    const { connection, db, name, names, isSpread, reshardTimeout } = this;
    return scheme === names.scheme
      ? this
      : Object.assign(new Location(connection, db, name, scheme), { isSpread, reshardTimeout });
  }

  run(script: ScriptName, payload: Payload): Promise<Reply> {
    return runScript(this.connection, script, this.db, payload, this.reshardTimeout);
  }

  buckets(from: number, to: number): string[] {
    return Array.from({ length: to - from }, (_, i) => this.names.bucket(from + i));
  }

  /** Those of these buckets that exist, in one round trip to each server. */
  async existing(indexes: readonly number[]): Promise<number[]> {
    const { connection, db, names } = this;
    let asked: Promise<Reply>[] = [];
    connection.together(() => {
      asked = indexes.map((index) => connection.send(db, names.nameOf(index), 'exists', names.nameOf(index)));
    });
    const counts = await Promise.all(asked);
    return indexes.filter((_, i) => Number(counts[i]) > 0);
  }

  /**
   * Reads the manifest. If it is still `known`, it is replaced with `wanted`, and the server does not send its text.
   */
  async manifest(known?: string, wanted?: string): Promise<Reading> {
    const sentAt = performance.now();
    const key = this.names.manifest;
    // A full server is to refuse only a new namespace that no move can free memory with.
    const evenIfFull = wanted !== undefined && (known ?? parseManifest(key, wanted).route) !== undefined;
    const { found, time } = await this.exchange(key, known, wanted, evenIfFull);
    return { text: found?.toString(), time, sentAt };
  }

  /** Like `manifest`, for any string key. */
  async exchange(
    key: string,
    known?: Data,
    wanted?: Data,
    evenIfFull = false,
  ): Promise<{ found: Data | undefined; time: number }> {
    const args = [sha1(known ?? ''), ...(wanted ? [wanted] : []), ...(evenIfFull ? ['even if full'] : [])];
    const payload = { keys: [key], args, readOnly: !wanted };
    const [time, reply = null] = (await this.run('manifest', payload)) as Reply[];
    return {
      found: Buffer.isBuffer(reply) ? reply : reply === null ? undefined : (wanted ?? known),
      time: Number(time),
    };
  }

  /** Counts as a use of a string key, so that a full cache keeps it. Resolves to whether it is there. */
  async touch(key: string): Promise<boolean> {
    return Number(await this.run('touch', { keys: [key], args: [], readOnly: true })) === 1;
  }
}
