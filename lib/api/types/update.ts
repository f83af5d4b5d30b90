import type { Callback, ClientContext } from 'ioredis';
import type { OnClient, PackKey, PackValue } from './arguments';

/** The options of `packUpdate`. */
export interface UpdateOptions {
  /** The TTL to write with the new value, in milliseconds. Null removes the TTL. By default the key keeps its TTL. */
  ttl?: number | null;
  /**
   * How many times to try again when another writer changes the key first. After that, the call fails with
   * `TOO_MANY_CONFLICTS`. Default 100.
   */
  retries?: number;
}

/** A new value, null to delete the key, or undefined to change nothing. */
type Change = PackValue | null | undefined;

type Update<Text> = (
  namespace: string,
  key: PackKey,
  change: (old: Text | null) => Change | PromiseLike<Change>,
  options?: UpdateOptions | Callback<Text | null>,
  callback?: Callback<Text | null>,
) => Promise<Text | null>;

export interface UpdateCalls<Context extends ClientContext> {
  /**
   * Reads a key, passes its value to `change`, and writes the result unless another writer changed the key meanwhile.
   * In that case it starts again, so `change` may run several times. `change` returns or resolves to the new value,
   * null to delete the key, or undefined to change nothing. The call resolves to the value that the key then holds.
   *
   * @example
   * await redis.packUpdate('carts', 42, (old) => JSON.stringify([...JSON.parse(old ?? '[]'), 'sku-17']));
   */
  packUpdate: OnClient<Context, Update<string>>;

  /** Changes a key's value as `packUpdate` does, but passes and returns the value as a Buffer. */
  packUpdateBuffer: OnClient<Context, Update<Buffer>>;
}
