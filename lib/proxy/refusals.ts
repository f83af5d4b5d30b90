/** The commands that the proxy cannot carry. */
import { wrongArity } from '../commands/arguments';
import { PackError } from '../errors';
import { changesMode } from './modes';
import type { Request } from './requests';

const REPLICATION = new Set(['sync', 'psync', 'replconf']);

const TAKE_NO_ARGUMENTS = new Set(['multi', 'discard', 'reset', 'unwatch']);

/** With its subcommand if it is CLIENT or SCRIPT, as in `client reply`. */
export function fullNameOf({ name, args: [first = ''] }: Request): string {
  return name === 'client' || name === 'script' ? `${name} ${first.toString('latin1').toLowerCase()}` : name;
}

export function refusalOf(request: Request, inTransaction: boolean): Error | undefined {
  const name = fullNameOf(request);
  // The plugin goes by the names of these, and would take them to have worked.
  if (TAKE_NO_ARGUMENTS.has(name) && request.args.length > 0) return wrongArity(name);
  const refusal = (why: string) => new PackError('UNSUPPORTED_CALL', `${name.toUpperCase()} ${why}`);
  if (REPLICATION.has(name) || name === 'script debug')
    return refusal('does not work through the proxy. Connect to the server itself');
  if (inTransaction && ((changesMode(name) && name !== 'select') || name === 'client reply'))
    return refusal('does not work inside a transaction through the proxy. Call it before MULTI');
  return undefined;
}
