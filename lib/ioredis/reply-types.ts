/** A decoded reply does not show which of the protocol's types it had. The proxy needs that, to write it again. */

/** By their first bytes: a status, a double, a big number, a boolean and verbatim text, and then a map, a set and a push. */
export type ReplyType = '+' | ',' | '(' | '#' | '=' | '%' | '~' | '>';

const types = new WeakMap<object, ReplyType>();

/** Notes that a Buffer is no bulk string, or that a list is no array. */
export function withType<T extends object>(type: ReplyType, reply: T): T {
  types.set(reply, type);
  return reply;
}

export const replyTypeOf = (reply: object) => types.get(reply);

export const OK = withType('+', Buffer.from('OK'));
export const QUEUED = withType('+', Buffer.from('QUEUED'));
