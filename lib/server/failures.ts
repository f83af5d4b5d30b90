import {
  LATEST_DEADLINE,
  PACK_DAMAGED,
  PACK_FIXED,
  PACK_FORMAT,
  PACK_FULL,
  PACK_HEADER,
  PACK_LATE,
  PACK_LONG,
  PACK_MOVING,
  PACK_STALE,
  PACK_TAKEN,
  PACK_UNDECIDED,
} from '../format/constants';
import { PackError } from '../errors';
import type { Reply } from '../ioredis/connection';

export function entryTooLong(what: string, size: number | string, limit: number | string): PackError {
  return new PackError(
    'ENTRY_TOO_LONG',
    `The ${what} has ${size} bytes, and a listpack takes ${limit} (hash-max-listpack-value, or the maxListpackValue ` +
      'option). The namespace has grow: false; shorten it, or switch on grow: true',
  );
}

export function deadlineTooLate(): PackError {
  return new PackError(
    'DEADLINE_TOO_LATE',
    `The latest deadline of a packed key is ${LATEST_DEADLINE} ms after 1970, in the year 10889`,
  );
}

/** The codes that the scripts answer with, each followed by its details. */
const FAILURES: Record<string, (details: string) => PackError> = {
  [PACK_LONG](details) {
    const [what = '', size = '', limit = ''] = details.split(' ');
    return entryTooLong(what, size, limit);
  },
  [PACK_FULL](details) {
    const [count, limit, ...name] = details.split(' ');
    return new PackError(
      'BUCKET_FULL',
      `The bucket ${name.join(' ')} would have ${count} entries, and a listpack takes ${limit} ` +
        '(hash-max-listpack-entries, or the maxListpackEntries option). The namespace has grow: false; switch on grow: true',
    );
  },
  [PACK_FIXED]: () =>
    new PackError('NEEDS_GROW', 'A namespace with grow: false holds no deadlines. Switch on grow: true'),
  [PACK_LATE]: deadlineTooLate,
  [PACK_TAKEN]: (name) =>
    new PackError(
      'NAMESPACE_TAKEN',
      `The key ${name} is one of the namespace's names, but holds other data. Choose another namespace, or rename that key`,
    ),
  [PACK_FORMAT]: (name) =>
    new PackError('UNSUPPORTED_FORMAT', `The header of ${name} is of a newer format. Upgrade ioredis-packhash`),
  [PACK_HEADER](details) {
    const [leaves, ...name] = details.split(' ');
    return new PackError(
      'DAMAGED_VALUE',
      `The header ${name.join(' ')} is damaged: it counts ${leaves} leaves. Delete that key, and run packRepair`,
    );
  },
  [PACK_DAMAGED]: (name) =>
    new PackError('DAMAGED_VALUE', `The packed value of ${name} is damaged: it holds no fields`),
  [PACK_STALE]: () =>
    new PackError(
      'LAYOUT_CONFLICT',
      "The namespace's manifest was deleted or replaced, and the call was not applied. Make the call again",
    ),
  [PACK_UNDECIDED]: () =>
    new PackError(
      'UNDECIDED',
      'The stored value is compressed in a form that only the client can compare, and the call was not applied. ' +
        'Make the call outside a transaction',
    ),
  [PACK_MOVING]: () => slotMoving(),
};

export function slotMoving(cause?: unknown): PackError {
  return new PackError(
    'SLOT_MOVING',
    'The Cluster slot of this key is being moved, and the call was not applied. ' +
      'Finish the migration, or raise the reshardTimeout option of packDefine',
    { cause },
  );
}

export function isError(reply: Reply | undefined): reply is Error {
  return typeof reply === 'object' && reply !== null && (reply as Partial<Error>).message !== undefined;
}

function messageOf(error: unknown): string {
  return (error as Partial<Error> | null | undefined)?.message ?? '';
}

/** The first word of an error from the server. */
export function codeOf(error: unknown): string {
  return messageOf(error).split(' ', 1)[0] ?? '';
}

/** Gives a script's own error its type. Any other error stays as it is. */
export function translate(error: unknown): Error {
  const [, code = '', details = ''] = /^(PACK_[A-Z]+) (.*)$/s.exec(messageOf(error)) ?? [];
  return FAILURES[code]?.(details) ?? (error as Error);
}

export function isLostScript(error: unknown): boolean {
  return messageOf(error).startsWith('NOSCRIPT');
}

/** Whether the script was turned away, with nothing applied, because its slot has moved or is moving. */
export function isMoving(error: unknown): boolean {
  return /^(?:Too many Cluster redirections\. Last error: \w+: )?(?:PACK_MOVING|MOVED|ASK|TRYAGAIN) /.test(
    messageOf(error),
  );
}

export function isReadOnly(error: unknown): boolean {
  return messageOf(error).startsWith('READONLY');
}

export function isFull(error: unknown): boolean {
  return messageOf(error).startsWith('OOM ');
}
