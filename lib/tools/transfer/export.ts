/** Copies a namespace's entries to ordinary keys, or to another namespace. */
import { until } from '../../commands/arguments';
import { ALWAYS } from '../../commands/request';
import { entryPages } from '../../commands/scan';
import { setOperation } from '../../commands/writes';
import { SAMPLES } from '../../compress/learner';
import { sample } from '../../compress/sample';
import { describe, PackError } from '../../errors';
import { type Data, toKey } from '../../format/data';
import { overlaps, startingWith } from '../../format/glob';
import { patternOf } from '../../format/manifest';
import { hashTag } from '../../format/names';
import type { Reply } from '../../ioredis/connection';
import type { Layout } from '../../namespace/layout';
import type { Namespace } from '../../namespace/namespace';
import { BOOLEAN, checkOptions, FUNCTION, type PackOptions, splitOptions, STRING } from '../../namespace/options';
import type { Session } from '../../namespace/session';
import { Condition, Operation } from '../../send/operation';
import { Keyspace } from '../../server/keyspace';
import { sendOperations } from '../access';
import { Pager, type Progress } from '../pager';
import { refuse, warningsIn } from './findings';
import { requirePrefix } from './import';
import { PackedSource } from './packed-source';
import { forecast, packedBytes, plainBytes, type Room, type SizedSink, withinRoom } from './room';
import { type Outcome, transfer } from './transfer';

interface CommonOptions {
  /** Replaces what is at the destination already. By default that stays, and is counted. */
  overwrite?: boolean;
  /** Counts the entries, estimates the memory that they need, and writes nothing. */
  dryRun?: boolean;
  /** Starts although the estimate says that there is no room. It still stops before the server has to evict. */
  force?: boolean;
  /** Called with the number of entries that have been looked at so far. */
  onProgress?: Progress;
}

/** The options of `packExport`. */
export interface ExportOptions extends CommonOptions {
  /** What to put before each key. */
  prefix: string;
}

/** The options of `packCopy`. Those of `packDefine` among them apply to the destination. */
export type CopyOptions = CommonOptions & PackOptions;

/** How many entries `packCopy` or `packExport` wrote, and how many it found at the destination already. */
export interface CopyResult {
  /** Written to the destination. A dry run counts every entry here. */
  written: number;
  /** At the destination already, with the same value. */
  present: number;
  /** At the destination already, with another value, which stays. */
  different: number;
  /** Only in a dry run: the memory that the entries need at the destination. */
  room?: Room;
  /** Only in a dry run: what could not be checked, and the entries that cannot be read. */
  warnings?: string[];
}

const COMMON_RULES = { overwrite: BOOLEAN, dryRun: BOOLEAN, force: BOOLEAN, onProgress: FUNCTION };

/** In the order of the numbers in lua/plain_write.lua. */
const OUTCOMES = ['different', 'written', 'present'] as const;

/** The namespaces whose names the export could write: the one that it reads, and one that is named like the prefix. */
async function namespacesUnder(session: Session, from: Namespace, prefix: string): Promise<Layout[]> {
  const layouts = [await session.open(from, false)];
  const name = prefix.slice(0, -1);
  if (/^[^{}]+:$|\{[^}]+\}.*:$/s.test(prefix) && name !== from.location.name) {
    const other = session.namespace(name, from.location.db);
    if ((await other.location.manifest()).text) layouts.push(await session.open(other, false));
  }
  return layouts.filter(({ location }) => location.names.overlaps(session.connection.prefix + prefix));
}

async function refuseCollisions(session: Session, from: Namespace, prefix: string): Promise<void> {
  for (const { location, manifest } of await namespacesUnder(session, from, prefix)) {
    // Only the keys matter here, so a value that cannot be read counts as empty.
    const listing = { decode: () => Promise.resolve(Buffer.alloc(0)), withPlaceholders: true };
    for await (const page of entryPages(session, from, listing)) {
      const keys = page.map(({ key }) => session.connection.prefix + prefix + key.toString());
      const taken = keys.find((key) => location.names.owns(key, manifest.buckets));
      if (taken === undefined) continue;
      throw new PackError(
        'NAMESPACE_TAKEN',
        `The export would write the key ${taken}, which is one of the names of the namespace ${describe(location.name)}. ` +
          'Choose another prefix; or copy that namespace to another name, drop it, and export the copy',
      );
    }
  }
}

/** The application writes a route's keys meanwhile, so a copy under such a name could hide one, or bring one back. */
async function refuseOwnRoute(session: Session, from: Namespace, prefix: string): Promise<void> {
  const { route } = (await session.open(from, false)).manifest;
  const { prefix: keyPrefix, isCluster } = session.connection;
  const start = keyPrefix + prefix;
  if (!route || !start.startsWith(route.prefix) || !overlaps(patternOf(route), startingWith(start))) return;
  // No client can use a route that was taken from one server to a Cluster, and an export gets its keys out.
  if (isCluster && !route.bySlot && hashTag(keyPrefix) === undefined) return;
  throw new PackError(
    'UNSUPPORTED_CALL',
    `The keys ${describe(patternOf(route))} are routed to ${describe(from.location.name)}, so an export with this prefix could hide them. ` +
      'Use npx ioredis-packhash move --back to make them ordinary keys',
  );
}

/** Writes each entry as an ordinary key. `prefix` has the client's `keyPrefix` in front. */
function plainSink(keyspace: Keyspace, prefix: string, overwrite = false): SizedSink {
  const start = Buffer.from(prefix);
  return {
    makesKeys: true,
    cost: (entry) => plainBytes(prefix, entry),
    async write(entries) {
      const outcomes: Outcome[] = [];
      await keyspace.inGroups(entries, async (group, from) => {
        const keys = group.map(({ key }) => Buffer.concat([start, key]));
        const args: Data[] = [overwrite ? 'overwrite' : ''];
        for (const { type, value, deadline } of group) args.push(type, value, String(deadline));
        const replies = (await keyspace.run('plain_write', { keys, args })) as Reply[];
        for (const [i, reply] of replies.entries()) outcomes[from + i] = OUTCOMES[Number(reply)] ?? 'different';
      });
      return outcomes;
    },
  };
}

/** Writes each entry to a namespace. One that `compresses` is taken to do as well as the source. */
function namespaceSink(session: Session, to: Namespace, compresses: boolean, overwrite = false): SizedSink {
  const condition = overwrite ? ALWAYS : new Condition('NX');
  return {
    makesKeys: false,
    cost: (entry) => packedBytes(entry, (compresses ? entry.stored : entry.value).length),
    async write(entries) {
      const writes = entries.map(({ key, type, value, deadline }) =>
        setOperation(toKey(key), value, condition, until(deadline)).of(type),
      );
      const replies = await sendOperations(session, to, writes);
      const refused = entries.filter((_, i) => replies[i] === null);
      const reads = refused.map(({ key }) => new Operation('mget', toKey(key)));
      const found = (await sendOperations(session, to, reads)) as (Buffer | null)[];
      const present = new Set(refused.filter(({ value }, i) => found[i]?.equals(value)));
      return entries.map((entry, i) =>
        replies[i] !== null ? 'written' : present.has(entry) ? 'present' : 'different',
      );
    },
  };
}

/** Checks for room, runs `prepare`, and writes every entry. A dry run ends after the check. */
async function copyEntries(
  session: Session,
  from: Namespace,
  sink: SizedSink,
  options: CommonOptions,
  prepare?: () => Promise<void>,
): Promise<CopyResult> {
  const { dryRun = false, force } = options;
  const keyspace = new Keyspace(session.connection, from.location.db);
  const source = new PackedSource(session, from);
  if (dryRun || !force) {
    const { entries, room, findings } = await forecast(keyspace, source, sink, dryRun);
    if (dryRun) return { written: entries, present: 0, different: 0, room, warnings: warningsIn(findings) };
    refuse(findings);
  }
  await prepare?.();
  const { written, present, different } = await transfer(source, await withinRoom(keyspace, sink), new Pager(options));
  if (source.failure) throw source.failure;
  return { written, present, different };
}

export async function exportKeys(session: Session, name: unknown, [given]: unknown[]): Promise<CopyResult> {
  const options = checkOptions<ExportOptions>(given, { prefix: STRING, ...COMMON_RULES });
  const prefix = requirePrefix(options);
  const from = session.namespace(name);
  const keyspace = new Keyspace(session.connection);
  await refuseOwnRoute(session, from, prefix);
  await refuseCollisions(session, from, prefix);
  return copyEntries(session, from, plainSink(keyspace, keyspace.keyPrefix + prefix, options.overwrite), options);
}

export async function copy(session: Session, name: unknown, [target, given]: unknown[]): Promise<CopyResult> {
  const [own, options] = splitOptions<CommonOptions>(given, COMMON_RULES);
  const [from, to] = [session.namespace(name), session.namespace(target)];
  if (name === target)
    throw new PackError('INVALID_NAMESPACE', `Cannot copy ${describe(name)} onto itself. Name a new namespace`);
  const { manifest: planned } = await session.open(session.separate(target), false, options);
  const sink = namespaceSink(session, to, planned.compress || planned.dictionaries.length > 0, own.overwrite);
  return copyEntries(session, from, sink, own, async () => {
    if (!(await to.define(options)).manifest.compress) return;
    const { values, entries } = await sample(await session.open(from, false), SAMPLES);
    await to.learner.learnFrom(values, entries);
  });
}
