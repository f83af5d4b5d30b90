import { Codec } from '../format/codec';
import { FORMAT, type Manifest } from '../format/manifest';
import { DEFAULT_LISTPACK_ENTRIES } from '../format/sizing';
import type { Route } from '../server/batch';
import type { Limits } from '../server/limits';
import type { PackOptions } from './options';
import type { Site } from './site';

/** The layout in force for a namespace. */
export interface PackLayout {
  format: number;
  buckets: number;
  grow: boolean;
  compactKeys: boolean;
  /** The ids of its dictionaries, the one that compresses first. */
  dictionaries: string[];
}

/** Reads and deletes need no limits. */
const UNKNOWN: Limits = { entries: 0, bytes: 0 };

/** Options may lower the server's limits. Raising them would promote. */
function limitsInForce(server: Limits, grow: boolean, options: PackOptions): Limits {
  // Growing a bucket rehashes all of it, which has to stay quick.
  const most = grow ? DEFAULT_LISTPACK_ENTRIES : Infinity;
  return {
    entries: Math.min(server.entries, options.maxListpackEntries ?? DEFAULT_LISTPACK_ENTRIES, most),
    bytes: Math.min(server.bytes, options.maxListpackValue ?? Infinity),
  };
}

/** All that a call needs to know of an open namespace. It never changes; the namespace replaces it. */
export class Layout {
  readonly codec: Codec;
  readonly limits: Limits;
  readonly route: Route;

  constructor(
    readonly site: Site,
    readonly manifest: Manifest,
    server: Limits | undefined,
    options: PackOptions,
  ) {
    this.codec = new Codec(manifest.compactKeys, manifest.dictionaries);
    this.limits = limitsInForce(server ?? UNKNOWN, manifest.grow, options);
    const flags = (site.link.isCluster ? 'c' : '') + (manifest.grow ? 'g' : '');
    const settings = [flags, String(this.limits.entries), String(this.limits.bytes)] as const;
    const { db, reshardTimeout } = site;
    this.route = { db, settings, reshardTimeout, id: [db, reshardTimeout, ...settings].join() };
  }

  describe(): PackLayout {
    const { buckets, grow, compactKeys, dictionaries } = this.manifest;
    return { format: FORMAT, buckets, grow, compactKeys, dictionaries: dictionaries.map(({ id }) => id) };
  }
}
