/** The commands that the proxy cannot carry. */
import { PackError } from '../errors';
import { changesMode } from './modes';
import type { Request } from './requests';

const REPLICATION = new Set(['sync', 'psync', 'replconf']);

/** With its subcommand if it is CLIENT or SCRIPT, as in `client reply`. */
export function fullNameOf({ name, args: [first = ''] }: Request): string {
  return name === 'client' || name === 'script' ? `${name} ${first.toString('latin1').toLowerCase()}` : name;
}

export function refusalOf(request: Request, inTransaction: boolean): PackError | undefined {
  const name = fullNameOf(request);
  const refusal = (why: string) => new PackError('UNSUPPORTED_CALL', `${name.toUpperCase()} ${why}`);
  if (REPLICATION.has(name) || name === 'script debug')
    return refusal('does not work through the proxy. Connect to the server itself');
  if (inTransaction && ((changesMode(name) && name !== 'select') || name === 'client reply'))
    return refusal('does not work inside a transaction through the proxy. Call it before MULTI');
  return undefined;
}
