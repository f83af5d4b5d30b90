/** Refuses characters that the user cannot see and hardly meant, before they become a part of a name. */
import type { Command } from 'commander';
import { UsageError } from './usage-error';

export const CARRIAGE_RETURN =
  'ends in a carriage return (\\r), as in a script with Windows line endings. Save the script with LF line endings';

const IF_MEANT = 'If the character is meant, put the flags first, then --, and then the arguments';

const NAMESPACES = new Set(['namespace', 'from', 'to']);

/** Control and format characters, every space but the usual one, and that one at either end. */
const INVISIBLE = /[\p{Cc}\p{Cf}]|[^\S ]|^ | $/u;

const endsLine = (value: unknown) => [value].flat().some((item) => typeof item === 'string' && item.endsWith('\r'));

/** `typed` is the whole command line. What follows its `--` is taken as it is. */
export function refuseInvisible(command: Command, typed: string[]): void {
  for (const option of [...command.options, ...(command.parent?.options ?? [])]) {
    // White space around an address is dropped.
    if (option.long !== '--url' && endsLine(command.optsWithGlobals()[option.attributeName()])) {
      throw new UsageError(`The value of ${option.long} ${CARRIAGE_RETURN}`);
    }
  }
  const literal = typed.includes('--') ? typed.length - typed.indexOf('--') - 1 : 0;
  for (const [i, value] of command.args.slice(0, command.args.length - literal).entries()) {
    const name = (command.registeredArguments[i] ?? command.registeredArguments.at(-1))?.name() ?? '';
    if (endsLine(value)) throw new UsageError(`The argument <${name}> ${CARRIAGE_RETURN}. ${IF_MEANT}`);
    const code = NAMESPACES.has(name) ? INVISIBLE.exec(value)?.[0].codePointAt(0) : undefined;
    if (code === undefined) continue;
    const character = `U+${code.toString(16).toUpperCase().padStart(4, '0')}`;
    throw new UsageError(`The argument <${name}> has the invisible character ${character}. ${IF_MEANT}`);
  }
}
