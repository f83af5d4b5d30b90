#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import { hasCode } from '../errors';
import '../install';
import { UsageError } from './connection';
import { addCommands } from './program';

const FAILED = 1;
const MISUSED = 2;

/** One line. A mistyped flag may have put the URL into the message, so what precedes an @ in one is hidden. */
function complain(message: string): void {
  const line = message.replace(/^error: /, '').replace(/\s*\n\s*/g, ' ');
  console.error(`packhash: ${line.replace(/(:\/\/|[^\s'"=:]*:(?=\S*@)).*@/, '$1***@').trim()}`);
}

const program = new Command('packhash')
  .description('Moves Redis keys into packed namespaces and out again, and looks after them.')
  .configureHelp({ showGlobalOptions: true })
  .configureOutput({ outputError: complain })
  .exitOverride();

// A reader such as `head` may close the pipe early.
process.stdout.on('error', () => process.exit(FAILED));

addCommands(program)
  .parseAsync()
  .catch((error: unknown) => {
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? 0 : MISUSED;
      return;
    }
    complain((error as Error).message);
    process.exitCode = error instanceof UsageError || hasCode(error, 'INVALID_OPTION') ? MISUSED : FAILED;
  });
