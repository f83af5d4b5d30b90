import type { Callback, ClientContext } from 'ioredis';

/**
 * A key. Equal bytes are one key: `42`, `'42'` and `Buffer.from('42')`.
 *
 * @example
 * const nameOf = (id: PackKey) => redis.packGet('users', id);
 */
export type PackKey = string | number | Buffer;
/**
 * A value. To store an object, pass `JSON.stringify(object)`.
 *
 * @example
 * const value: PackValue = JSON.stringify({ name: 'Ada' });
 */
export type PackValue = string | number | Buffer;

/** An option's name, as in `NX`, `nx` or `Nx`. */
export type Word<T extends string> = T | Lowercase<T> | Capitalize<Lowercase<T>>;
export type EitherOrder<A extends unknown[], B extends unknown[]> = [...A, ...B] | [...B, ...A];

export type TimeUnit = 'EX' | 'PX' | 'EXAT' | 'PXAT';
export type Time = [unit: Word<TimeUnit>, time: number | string];

/** These arguments, and perhaps a callback. `undefined` is spelled out for users of `exactOptionalPropertyTypes`. */
export type MayCall<Args extends unknown[], Reply> = [...Args, callback?: Callback<Reply> | undefined];
/** These arguments and a callback. A list of any length cannot end in an optional element, so it needs this form. */
export type ThenCall<Args extends unknown[], Reply> = [...Args, callback: Callback<Reply> | undefined];

/** On a pipeline, such a method cannot be called. */
export type OnClient<Context extends ClientContext, Method> = Context extends { type: 'pipeline' } ? never : Method;

/** A method of clients only, which takes a namespace, these arguments and perhaps a callback. */
export type PackClientCall<Args extends unknown[], Reply, Context extends ClientContext> = OnClient<
  Context,
  (namespace: string, ...args: MayCall<Args, Reply>) => Promise<Reply>
>;
