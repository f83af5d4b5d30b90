import { createHash } from 'node:crypto';
import type { Names } from '../format/names';
import { CLUSTER_CONCURRENCY } from '../server/fan-out';
import type { Link, Payload, Reply, ScriptName } from '../server/link';
import { DEFAULT_RESHARD_TIMEOUT, runScript } from '../server/retry';

const BUCKETS_PER_SCRIPT = 1024;

/** Where a namespace lives: its client, database and names. */
export class Site {
  reshardTimeout = DEFAULT_RESHARD_TIMEOUT;
  /** How many consecutive buckets one script can be given. */
  readonly span: number;
  /** How many such scripts are worth having in flight. */
  readonly concurrency: number;

  constructor(
    readonly link: Link,
    readonly db: number,
    readonly name: string,
    readonly names: Names,
  ) {
    const spread = link.isCluster && names.tag === undefined;
    this.span = spread ? 1 : BUCKETS_PER_SCRIPT;
    this.concurrency = spread ? CLUSTER_CONCURRENCY : 1;
  }

  run(script: ScriptName, payload: Payload): Promise<Reply> {
    return runScript(this.link, script, this.db, payload, this.reshardTimeout);
  }

  buckets(from: number, to: number): string[] {
    return Array.from({ length: to - from }, (_, i) => this.names.bucket(from + i));
  }

  /** The stored manifest, after replacing it with `wanted` if it is still the `known` one. An unchanged one is not sent. */
  async manifest(known?: string, wanted?: string): Promise<string | undefined> {
    const digest = createHash('sha1')
      .update(known ?? '')
      .digest('hex');
    const reply = await this.run('manifest', {
      keys: [this.names.manifest],
      args: wanted ? [digest, wanted] : [digest],
    });
    if (reply === null) return undefined;
    return Buffer.isBuffer(reply) ? reply.toString() : (wanted ?? known);
  }
}
