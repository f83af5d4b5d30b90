import type { Part } from '../commands/together';
import { describe, PackError } from '../errors';
import { checkPackOptions, type PackOptions } from '../namespace/options';
import type { OpenOptions } from '../namespace/reconcile';
import type { PackCommands } from './types';

/** The pack methods of a client, as one store calls them. */
export interface PackView extends PackCommands {
  /** Runs some commands on one key in one script. */
  together(namespace: string, ...parts: Part[]): Promise<unknown[]>;
  /** Makes the view's options apply even if a call on the client itself creates this namespace. */
  offerDefaults(namespace: string): void;
  /** What the client knows of an open namespace, without asking the server. */
  inForce(
    namespace: string,
  ): { buckets: number; maxListpackEntries: number | undefined; bucketOf(key: unknown): string } | undefined;
}

/** The method that makes a view. Every copy of the package knows this symbol, so any of them can use the installed one. */
export const MAKE_VIEW = Symbol.for('ioredis-packhash.view');

/**
 * Gives a view of a client: its pack methods, which open each namespace with these options. If the options
 * contradict a stored layout, only this view's calls fail. `defaults` apply only to a new namespace.
 */
export function withOptions(
  client: object,
  options: PackOptions,
  defaults?: Pick<OpenOptions, 'prefersCompress' | 'numberedNames'>,
): PackView {
  const make = (client as Record<symbol, ((options: OpenOptions) => PackView) | undefined> | undefined)?.[MAKE_VIEW];
  if (!make) throw new PackError('INVALID_ARGUMENT', `Expected an ioredis Redis or Cluster, not ${describe(client)}`);
  return make.call(client, { ...checkPackOptions(options), ...defaults });
}
