/** Decodes a reply for the plugin as ioredis would, and writes the plugin's answer for the client. */
import { ReplyError } from 'ioredis';
import { PackError } from '../errors';
import type { Reply } from '../ioredis/internals';
import { type ReplyType, replyTypeOf, withType } from '../ioredis/reply-types';
import { countAt, hasLength, isAttributes, valuesPerCount } from './frames';
import { CR } from './input';

/** A reply that nothing has to look into. */
export class Undecoded {
  constructor(readonly frame: Buffer) {}
}

/** RESP2's second null. To the plugin it is neither a list nor a value. */
const NULL_LIST = Object.freeze({});

const CRLF = '\r\n';

/** The text of an error may hold any bytes, which its message cannot. */
const errorFrames = new WeakMap<object, Buffer>();

export function decode(frame: Buffer): Reply {
  let at = 0;
  function value(): Reply {
    const [start, type] = [at, frame[at] as number];
    let [from, to] = [at + 1, at + 1];
    while (frame[to] !== CR) to++;
    at = to + 2;
    const mark = String.fromCharCode(type);
    const values = valuesPerCount(type);
    const count = values > 0 || hasLength(type) ? countAt(frame, from, to) : 0;
    if (count < 0 || mark === '_') return values > 0 ? (NULL_LIST as Reply) : null;
    if (values > 0) {
      const items: Reply[] = [];
      for (let i = 0; i < values * count; i++) items.push(value());
      return isAttributes(type) ? value() : mark === '*' ? items : withType(mark as ReplyType, items);
    }
    if (hasLength(type)) [from, to, at] = [at, at + count, at + count + 2];
    if (mark === '$') return frame.subarray(from, to);
    if (mark === ':') return frame.toString('latin1', from, to);
    if (mark === '#') return withType(mark, Buffer.from(frame.toString('latin1', from, to) === 't' ? '1' : '0'));
    if (mark !== '-' && mark !== '!') {
      // Verbatim text starts with its format, which is always txt.
      return withType(mark as ReplyType, frame.subarray(mark === '=' ? from + 'txt:'.length : from, to));
    }
    const error = new (ReplyError as ErrorConstructor)(frame.toString('utf8', from, to));
    errorFrames.set(error, frame.subarray(start, at));
    return error;
  }
  return value();
}

/** What a route refuses starts with its code. */
function errorLine(error: Error): string {
  const text = error instanceof PackError ? `${error.code} ${error.message}` : error.message;
  return `-${text.replace(/[\r\n]/g, ' ')}${CRLF}`;
}

function addBytes(parts: (Buffer | string)[], bytes: Buffer, isResp3: boolean): void {
  const type = replyTypeOf(bytes);
  if (type === '#') parts.push(bytes.toString() === '1' ? '#t' : '#f', CRLF);
  else if (type === '=') parts.push(`=${bytes.length + 'txt:'.length}${CRLF}txt:`, bytes, CRLF);
  else if (type === '+' || (type && isResp3)) parts.push(type, bytes, CRLF);
  else parts.push(`$${bytes.length}${CRLF}`, bytes, CRLF);
}

function add(parts: (Buffer | string)[], reply: unknown, isResp3: boolean): void {
  if (Buffer.isBuffer(reply)) {
    addBytes(parts, reply, isResp3);
  } else if (typeof reply === 'string' || typeof reply === 'number') {
    parts.push(`:${reply}${CRLF}`);
  } else if (reply === null || reply === NULL_LIST) {
    parts.push(isResp3 ? '_' : reply ? '*-1' : '$-1', CRLF);
  } else if (Array.isArray(reply)) {
    const type = (isResp3 && replyTypeOf(reply)) || '*';
    parts.push(`${type}${type === '%' ? reply.length / 2 : reply.length}${CRLF}`);
    for (const item of reply) add(parts, item, isResp3);
  } else {
    parts.push(errorFrames.get(reply as Error) ?? errorLine(reply as Error));
  }
}

/** Integers come as numbers or as strings of digits, and all other text as Buffers. The null of an EXEC is a list. */
export function encodeReply(reply: unknown, isResp3: boolean, isOfExec = false): Buffer {
  if (reply instanceof Undecoded) return reply.frame;
  const parts: (Buffer | string)[] = [];
  add(parts, isOfExec ? (reply ?? NULL_LIST) : reply, isResp3);
  const frame = Buffer.allocUnsafe(parts.reduce((sum, part) => sum + Buffer.byteLength(part), 0));
  let at = 0;
  for (const part of parts) at += typeof part === 'string' ? frame.write(part, at) : part.copy(frame, at);
  return frame;
}
