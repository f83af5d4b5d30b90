import type { Callback, ClientContext } from 'ioredis';

/** A key. Equal bytes are one key: `42`, `'42'` and `Buffer.from('42')`. */
export type PackKey = string | number | Buffer;
/** A value. To store an object, pass `JSON.stringify(object)`. */
export type PackValue = string | number | Buffer;

/** An option's name, as in `NX`, `nx` or `Nx`. */
export type Word<T extends string> = T | Lowercase<T> | Capitalize<Lowercase<T>>;
export type EitherOrder<A extends unknown[], B extends unknown[]> = [...A, ...B] | [...B, ...A];

export type TimeUnit = 'EX' | 'PX' | 'EXAT' | 'PXAT';
export type Time = [unit: Word<TimeUnit>, time: number | string];

/** These arguments, and perhaps a callback. `undefined` is spelled out for users of `exactOptionalPropertyTypes`. */
export type MayCall<Args extends unknown[], Reply> = [...Args, callback?: Callback<Reply> | undefined];
/** Any number of these items, and perhaps a callback. A type cannot say that an optional callback ends such a list. */
export type ListOf<Item, Reply> = (Item | Callback<Reply>)[];

/** On a pipeline, such a method cannot be called. */
export type OnClient<Context extends ClientContext, Method> = Context extends { type: 'pipeline' } ? never : Method;

/** A method of clients only, which takes a namespace, these arguments and perhaps a callback. */
export type PackClientCall<Args extends unknown[], Reply, Context extends ClientContext> = OnClient<
  Context,
  (namespace: string, ...args: MayCall<Args, Reply>) => Promise<Reply>
>;
