/** Merges a client's options, and what it remembers, into a stored manifest. */
import { describe, PackError } from '../errors';
import { Dictionary } from '../format/dictionary';
import { LISTED_MODELS, type Manifest, patternOf, type StoredRoute } from '../format/manifest';
import type { Location } from '../storage/location';
import { MAX_DICTIONARIES, type PackOptions } from './options';

/** The options that a call opens its namespace with: those of packDefine, and packRoute's route in its first state. */
export interface OpenOptions extends PackOptions {
  readonly route?: StoredRoute;
  /** Rejects if the namespace must not be opened with these options in this database. */
  readonly beforeOpening?: (db: number) => Promise<void>;
  /** Rejects if a route that the server does not have yet must not be stored in the state `packed`. */
  readonly beforeStartingPacked?: (location: Location, route: StoredRoute) => Promise<void>;
  /** A new namespace compresses although it is given a size, unless `compress` says otherwise. */
  readonly prefersCompress?: boolean;
  /** A new namespace has the bucket names `<ns>:<n>`, although it is given no size. */
  readonly numberedNames?: boolean;
}

/** The dictionaries of both lists, each once, those of the first list first. */
export function joinDictionaries(first: readonly Dictionary[], second: readonly Dictionary[]): Dictionary[] {
  const joined = new Map<string, Dictionary>();
  for (const dictionary of [...first, ...second]) {
    if (joined.get(dictionary.id)?.bytes.equals(dictionary.bytes) === false) {
      throw new PackError(
        'LAYOUT_CONFLICT',
        `Two different dictionaries have the id ${dictionary.id}. Train the new one again, on other samples`,
      );
    }
    joined.set(dictionary.id, dictionary);
  }
  if (joined.size > MAX_DICTIONARIES) {
    throw new PackError(
      'LAYOUT_CONFLICT',
      `A namespace keeps at most ${MAX_DICTIONARIES} dictionaries. To add more, copy it to a new namespace`,
    );
  }
  return [...joined.values()];
}

export function dictionariesOf(options: PackOptions): Dictionary[] {
  return (options.dictionaries ?? []).map((bytes) => new Dictionary(Buffer.from(bytes)));
}

function checkRoute(namespace: string, stored: StoredRoute, given: StoredRoute): void {
  if (given.bySlot && !stored.bySlot) {
    throw new PackError(
      'LAYOUT_CONFLICT',
      `The route of ${describe(namespace)} was made on one server, and cannot work on a Cluster. ` +
        'Move it back on one server, drop the namespace, and route it again',
    );
  }
  if (patternOf(stored) === patternOf(given)) return;
  throw new PackError(
    'LAYOUT_CONFLICT',
    `The namespace ${describe(namespace)} is stored with the route ${describe(patternOf(stored))}, and this client gives ` +
      `${describe(patternOf(given))}. Deploy the stored route to this client too. To change the stored route, move the keys back first`,
  );
}

/** Exceptions are only ever added, so that an older process that starts again cannot take one away. */
export const withExceptions = (route: StoredRoute, added: readonly string[]): StoredRoute => ({
  ...route,
  except: [...new Set([...route.except, ...added])].sort(),
});

/** Applies options to a stored manifest. Sizing estimates are ignored, and a contradiction throws. */
export function reconcile(namespace: string, stored: Manifest, options: OpenOptions): Manifest {
  const conflict = (option: 'buckets' | 'compactKeys' | 'grow' | 'compress') =>
    new PackError(
      'LAYOUT_CONFLICT',
      `The namespace ${describe(namespace)} is stored with ${option}: ${stored[option]}, and the options say ` +
        `${option}: ${options[option]}. Leave the option out, or copy the data to a new namespace`,
    );
  if ((options.buckets ?? stored.buckets) !== stored.buckets) throw conflict('buckets');
  if ((options.compactKeys ?? stored.compactKeys) !== stored.compactKeys) throw conflict('compactKeys');
  if (stored.grow && options.grow === false) throw conflict('grow');
  if (stored.compress && options.compress === false) throw conflict('compress');

  const grow = options.grow ?? stored.grow;
  const compress = options.compress ?? stored.compress;
  const dictionaries = joinDictionaries(dictionariesOf(options), stored.dictionaries);
  if (!grow && (compress || dictionaries.length > 0)) {
    throw new PackError(
      'LAYOUT_CONFLICT',
      `The namespace ${describe(namespace)} is stored with grow: false, and the options give ` +
        `${compress ? 'compress' : 'dictionaries'}. Add grow: true`,
    );
  }
  if (!stored.route || !options.route) return { ...stored, grow, compress, dictionaries };
  checkRoute(namespace, stored.route, options.route);
  // A new exception would hide the packed keys that match it, so after a move only `move --except` can add one.
  const route = withExceptions(stored.route, stored.route.state === 'plain' ? options.route.except : []);
  const types = route.types ?? options.route.types;
  return { ...stored, grow, compress, dictionaries, route: { ...route, types } };
}

/**
 * Adds to a stored manifest what this client knows and it lacks. A manifest that was lost may have been
 * written again by a client that knew less.
 */
export function complete(stored: Manifest, known: Manifest | undefined, options: PackOptions): Manifest {
  const hasModels = known !== undefined && known.models.length > 0;
  if (!stored.grow && !hasModels && !known?.route) return stored;
  const dictionaries = joinDictionaries(stored.dictionaries, dictionariesOf(options));
  const compress = stored.compress || hasModels || options.compress === true;
  const forgotten = known?.models.filter(({ id }) => !stored.models.some((model) => model.id === id)) ?? [];
  const models = [...forgotten, ...stored.models].slice(-LISTED_MODELS);
  if (stored.route || !known?.route) return { ...stored, grow: true, dictionaries, compress, models };
  const buckets = known.route.bySlot ? known.buckets : stored.buckets;
  const state = known.route.state === 'plain' ? 'plain' : 'mixed';
  return { ...stored, grow: true, buckets, dictionaries, compress, models, route: { ...known.route, state } };
}
