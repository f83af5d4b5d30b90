import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command, CommanderError } from 'commander';
import { hasCode } from '../errors';
import '../install';
import { isFull } from '../server/failures';
import { MAKE_ROOM } from '../tools/transfer/room';
import { CARRIAGE_RETURN, refuseInvisible } from './invisible';
import { complain, withoutPassword } from './output';
import { addCommands } from './program';
import { UsageError } from './usage-error';

export const FAILED = 1;
const MISUSED = 2;

/** Commander repeats what was typed, and a mistyped flag or its value may hold a password. */
function withoutInput(message: string): string {
  return message
    .replace(/^error: /, '')
    .replace(/^(unknown option '(?:--[\w-]*|-.))[^]*'/, "$1'")
    .replace(/^(unknown command) '[^]*\W[^]*'/, '$1')
    .replace(/^(option '[^']*' argument) '[^]*' is invalid/, '$1 is invalid');
}

/** Adds the likely cause to a message of Commander. */
function withHint(message: string, args: string[]): string {
  const add = (hint: string) => `${message.trim().replace(/\.$/, '')}. ${hint}`;
  if (!message.startsWith('unknown')) return message;
  if (args.some((arg) => arg.endsWith('\r'))) return add(`An argument ${CARRIAGE_RETURN}`);
  if (!message.startsWith('unknown option') || message.includes('Did you mean')) return message;
  return add(
    'For a key or another argument that starts with -, put the flags first and then --: npx ioredis-packhash get --json -- users -abc',
  );
}

function explain(error: Error): string {
  if (error instanceof UsageError) return error.message;
  if (isFull(error)) return `${error.message.replace(/\.$/, '')}. ${MAKE_ROOM}`;
  return withoutPassword(error.message);
}

const { version } = JSON.parse(readFileSync(join(__dirname, '../../package.json'), 'utf8')) as { version: string };

/** Runs one command line, and resolves to its exit code. */
export async function run(args: string[]): Promise<number> {
  const program = new Command('packhash')
    .description('Moves Redis keys into packed namespaces and out again, and looks after them.')
    .version(version, '--version', 'print the version')
    .configureHelp({ showGlobalOptions: true, subcommandTerm: (command) => command.name() })
    .configureOutput({ outputError: (message) => complain(withHint(withoutInput(message), args)) })
    .hook('preAction', (_, command) => refuseInvisible(command, args))
    .exitOverride();
  try {
    await addCommands(program).parseAsync(args, { from: 'user' });
    return 0;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : MISUSED;
    complain(explain(error as Error));
    return error instanceof UsageError || hasCode(error, 'INVALID_OPTION') ? MISUSED : FAILED;
  }
}
