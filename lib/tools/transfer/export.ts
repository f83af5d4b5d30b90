import { until } from '../../commands/arguments';
import { ALWAYS } from '../../commands/request';
import { setOperation } from '../../commands/writes';
import { type Entry, entryPages } from '../../commands/scan';
import { describe, PackError } from '../../errors';
import { type Data, toKey } from '../../format/data';
import { hashTag } from '../../format/names';
import type { Layout } from '../../namespace/layout';
import type { Namespace } from '../../namespace/namespace';
import { BOOLEAN, checkOptions, FUNCTION, type PackOptions, splitOptions, STRING } from '../../namespace/options';
import { SAMPLES } from '../../compress/learner';
import { sample } from '../../compress/sample';
import type { Session } from '../../namespace/session';
import { Condition, Operation } from '../../send/operation';
import type { Reply } from '../../ioredis/connection';
import { sendOperations } from '../access';
import { Keyspace } from '../../server/keyspace';
import { upgradeNamespace } from '../maintain/upgrade';
import { Pager, type Progress } from '../pager';
import { requirePrefix } from './import';
import { Outflow, refuse, warningsIn } from './outflow';
import { packedBytes, plainBytes, type Room } from './room';

interface Outgoing {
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
export interface ExportOptions extends Outgoing {
  /** What to put before each key. */
  prefix: string;
}

/** The options of `packCopy`. Those of `packDefine` among them apply to the destination. */
export type CopyOptions = Outgoing & PackOptions;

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

const OUTGOING_RULES = { overwrite: BOOLEAN, dryRun: BOOLEAN, force: BOOLEAN, onProgress: FUNCTION };

/** In the order of the numbers in lua/plain_write.lua. */
const OUTCOMES = ['different', 'written', 'present'] as const;

/** The namespaces whose names the export could write: the one that it reads, and one that is named like the prefix. */
async function endangered(session: Session, from: Namespace, prefix: string): Promise<Layout[]> {
  const layouts = [await session.open(from, false)];
  const name = prefix.slice(0, -1);
  if (/^[^{}]+:$|\{[^}]+\}.*:$/s.test(prefix) && name !== from.location.name) {
    const other = session.namespace(name, from.location.db);
    if ((await other.location.manifest()).text) layouts.push(await session.open(other, false));
  }
  return layouts.filter(({ location }) => location.names.overlaps(session.connection.prefix + prefix));
}

async function refuseCollisions(session: Session, from: Namespace, prefix: string): Promise<void> {
  for (const { location, manifest } of await endangered(session, from, prefix)) {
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

/** The application writes a route's keys meanwhile, so a copy under their own names could bring back a deleted key. */
async function refuseOwnRoute(session: Session, from: Namespace, prefix: string): Promise<void> {
  const { route } = (await session.open(from, false)).manifest;
  const { prefix: keyPrefix, isCluster } = session.connection;
  if (route?.prefix !== keyPrefix + prefix) return;
  // No client can use a route that was taken from one server to a Cluster, and an export gets its keys out.
  if (isCluster && !route.bySlot && hashTag(keyPrefix) === undefined) return;
  throw new PackError(
    'UNSUPPORTED_CALL',
    `The keys ${describe(`${route.prefix}*`)} are routed to ${describe(from.location.name)}, so an export would store each of them twice. ` +
      'Use packhash move --back to make them ordinary keys',
  );
}

/** Gives the result of a dry run. For a real run, it throws unless there is room. */
async function lookAhead(outflow: Outflow, { dryRun = false, force }: Outgoing): Promise<CopyResult | undefined> {
  if (force && !dryRun) return undefined;
  const { entries, room, findings } = await outflow.forecast(dryRun);
  if (dryRun) return { written: entries, present: 0, different: 0, room, warnings: warningsIn(findings) };
  refuse(findings);
  return undefined;
}

export async function exportKeys(session: Session, name: unknown, [given]: unknown[]): Promise<CopyResult> {
  const options = checkOptions<ExportOptions>(given, { prefix: STRING, ...OUTGOING_RULES });
  const prefix = requirePrefix(options);
  const namespace = session.namespace(name);
  const keyspace = new Keyspace(session.connection);
  await refuseOwnRoute(session, namespace, prefix);
  await refuseCollisions(session, namespace, prefix);

  const start = Buffer.from(session.connection.prefix + prefix);
  const cost = (entry: Entry) => plainBytes(session.connection.prefix + prefix, entry);
  const outflow = new Outflow(session, namespace, { prefix: '', makesKeys: true, cost });
  const forecast = await lookAhead(outflow, options);
  if (forecast) return forecast;

  const result = { written: 0, present: 0, different: 0 };
  await outflow.each(new Pager(options), (page) =>
    keyspace.inGroups(page, async (group) => {
      const keys = group.map(({ key }) => Buffer.concat([start, key]));
      const args: Data[] = [options.overwrite ? 'overwrite' : ''];
      for (const { type, value, deadline } of group) args.push(type, value, String(deadline));
      for (const reply of (await keyspace.run('plain_write', { keys, args })) as Reply[]) {
        result[OUTCOMES[Number(reply)] ?? 'different']++;
      }
    }),
  );
  outflow.requireAllRead();
  return result;
}

export async function copy(session: Session, name: unknown, [target, given]: unknown[]): Promise<CopyResult> {
  const [own, options] = splitOptions<Outgoing>(given, OUTGOING_RULES);
  const [from, to] = [session.namespace(name), session.namespace(target)];
  if (from === to)
    throw new PackError('INVALID_NAMESPACE', `Cannot copy ${describe(name)} onto itself. Name a new namespace`);
  const source = await session.open(from, false);
  const { manifest: planned } = await session.open(session.separate(target), false, options);
  // A destination that compresses is taken to do as well as the source.
  const compresses = planned.compress || planned.dictionaries.length > 0;
  const cost = (entry: Entry) => packedBytes(entry, (compresses ? entry.stored : entry.value).length);
  const outflow = new Outflow(session, from, { prefix: '', makesKeys: false, cost });
  const forecast = await lookAhead(outflow, own);
  if (forecast) return forecast;

  const { manifest } = await to.define(options);
  if (source.manifest.route?.types && !manifest.separates) await upgradeNamespace(session, to);
  if (manifest.compress) {
    const { values, entries } = await sample(await session.open(from, false), SAMPLES);
    await to.learner.learnFrom(values, entries);
  }

  const condition = own.overwrite ? ALWAYS : new Condition('NX');
  const result = { written: 0, present: 0, different: 0 };
  await outflow.each(new Pager(own), async (page) => {
    const writes = page.map(({ key, type, value, deadline }) =>
      setOperation(toKey(key), value, condition, until(deadline)).of(type),
    );
    const replies = await sendOperations(session, to, writes);
    const kept = page.filter((_, i) => replies[i] === null);
    const reads = kept.map(({ key }) => new Operation('mget', toKey(key)));
    const found = (await sendOperations(session, to, reads)) as (Buffer | null)[];
    const present = kept.filter(({ value }, i) => found[i]?.equals(value)).length;
    result.written += page.length - kept.length;
    result.present += present;
    result.different += kept.length - present;
  });
  outflow.requireAllRead();
  return result;
}
