/** Reads the files that flags name. A failure names the file and the cause. */
import { isUtf8 } from 'node:buffer';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { getSystemErrorMap } from 'node:util';
import { InvalidArgumentError } from 'commander';
import { parsePlan, type RoutePlan } from '../routes/plan';
import { number } from './text';

export const badFile = (path: string, cause: string) => new InvalidArgumentError(`${JSON.stringify(path)} ${cause}.`);

/** Runs `read`, and puts an error of the file system into words. */
export function reading<Result>(path: string, read: () => Result): Result {
  // The contents may be a private key, which must not be printed.
  if (/\n.|-----BEGIN/.test(path)) throw new InvalidArgumentError('Give the path of a file, not its contents.');
  try {
    return read();
  } catch (error) {
    const { code, errno } = error as NodeJS.ErrnoException;
    if (errno === undefined) throw error;
    if (code === 'EISDIR') throw badFile(path, 'is a directory, not a file');
    throw badFile(path, `cannot be read: ${getSystemErrorMap().get(errno)?.[1] ?? code}`);
  }
}

/** The contents of a file of 1 to `most` bytes. */
export function readFile(path: string, most: number): Buffer {
  const check = (bytes: number) => {
    if (bytes > most) throw badFile(path, `has ${number(bytes)} bytes, and the limit is ${number(most)}`);
  };
  const contents = reading(path, () => {
    const stats = statSync(path);
    if (stats.isFile()) check(stats.size);
    return readFileSync(path);
  });
  // The size of a pipe is known only now.
  check(contents.length);
  if (contents.length === 0) throw badFile(path, 'is empty');
  return contents;
}

const MOST_PLAN_BYTES = 10_000_000;

/** Reads the file that `--routes` names. */
export function planFile(path: string): RoutePlan {
  const contents = readFile(path, MOST_PLAN_BYTES);
  if (!isUtf8(contents)) throw badFile(path, 'is not in UTF-8. Save it with that encoding');
  try {
    const plan = parsePlan(contents.toString());
    if (Object.keys(plan).length === 0) throw new Error('It has no routes');
    return plan;
  } catch (error) {
    throw badFile(path, `is not a plan. ${(error as Error).message}`);
  }
}

/** For a file that is written only after long work. What is there may be in use, so it is never replaced. */
export function newFile(path: string): string {
  if (existsSync(path)) throw badFile(path, 'already exists, and may be in use. Name a new file');
  reading(dirname(path), () => statSync(dirname(path)));
  return path;
}
