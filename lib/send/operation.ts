import type { Data } from '../format/data';
import type { KeyType } from '../format/types';
import type { Reply } from '../ioredis/connection';

/** `remove` works on a full server, and needs no manifest to be stored first. `store` may also remove. */
type Effect = 'read' | 'remove' | 'store';

export interface OperationKind {
  readonly effect: Effect;
  /** Whether it replies with a stored value, which the client has to decode. */
  readonly givesValue?: true;
  /** Whether it takes a key of another type for absent, as MGET does. */
  readonly skipsOtherTypes?: true;
  /** Whether the script may have Redis calculate on a scratch key. */
  readonly calculates?: true;
  /** Whether it writes a deadline, after which the bucket has leaves. */
  readonly isTimed?: true;
  /** Whether it only changes a deadline, which a full server allows for an ordinary key. */
  readonly isRetiming?: true;
  /** Whether it goes with a native command, after which its key may be an ordinary one that has to be packed. */
  readonly mayUnpack?: true;
  /** Whether it is one of lua/includes/native.lua. Its key then only decides which script it goes in. */
  readonly isKeyless?: true;
}

/** The operations of lua/includes/decide.lua, which lists their arguments. */
const OPERATIONS = {
  get: { effect: 'read', givesValue: true },
  mget: { effect: 'read', givesValue: true, skipsOtherTypes: true },
  view: { effect: 'read', givesValue: true },
  inspect: { effect: 'read', givesValue: true },
  strlen: { effect: 'read', givesValue: true },
  exists: { effect: 'read' },
  touch: { effect: 'read' },
  type: { effect: 'read' },
  pttl: { effect: 'read' },
  pexpiretime: { effect: 'read' },
  expect: { effect: 'read' },
  unpack: { effect: 'remove', mayUnpack: true },
  unpin: { effect: 'remove', mayUnpack: true },
  del: { effect: 'remove' },
  delex: { effect: 'remove' },
  getdel: { effect: 'remove', givesValue: true },
  set: { effect: 'store' },
  mset: { effect: 'store' },
  psetex: { effect: 'store', isTimed: true },
  setif: { effect: 'store' },
  getset: { effect: 'store', givesValue: true },
  getex: { effect: 'store', givesValue: true, isRetiming: true },
  pexpire: { effect: 'store', isTimed: true, isRetiming: true },
  expire: { effect: 'store', isTimed: true, isRetiming: true },
  incrby: { effect: 'store', calculates: true },
  incrbyfloat: { effect: 'store', calculates: true },
  increx: { effect: 'store', calculates: true },
  read: { effect: 'read', isKeyless: true },
  write: { effect: 'remove', isKeyless: true },
  store: { effect: 'remove', isKeyless: true },
  permit: { effect: 'read', isKeyless: true },
  room: { effect: 'remove', isKeyless: true },
} satisfies Record<string, OperationKind>;

export type OperationName = keyof typeof OPERATIONS;

/** When a write or a delete applies. `STORED` compares the exact stored bytes; `EXPECTED` follows `expect` operations. */
export class Condition {
  /** Stored bytes that the script could not compare, and that the client has decoded and found equal or different. */
  equal: Buffer | undefined;
  different: Buffer | undefined;

  constructor(
    readonly name: '' | 'NX' | 'XX' | 'IFEQ' | 'IFNE' | 'STORED' | 'EXPECTED',
    readonly value: Data = '',
  ) {}
}

/** Marks consecutive operations as belonging together. lua/entries.lua calls this a tie, and explains each kind. */
export class Sequence {
  constructor(readonly kind: 'bulk' | 'atomic' | 'queued') {}
}

/** Reads a key without a script. */
export interface NativeReader {
  /** Gives undefined, at once or later, if the script has to do it. Otherwise the reply is what the script would give. */
  read(operation: Operation): Promise<Reply | undefined> | undefined;
}

/** A namespace's layout, as far as a script has to be told about it. */
export interface ScriptLayout {
  readonly db: number;
  /** The same for all layouts of one namespace. */
  readonly salt: number;
  readonly reshardTimeout: number;
  /** Set once the stored manifest has been found to give another layout. */
  readonly isStale: boolean;
  /** With `grow: false`, a script touches only the keys that it has declared. */
  readonly mayTouchAnyKey: boolean;
  readonly isRouted: boolean;
  /** Unless its keys can be read only by the script. */
  readonly nativeReads?: NativeReader | undefined;
  /**
   * Adds what lua/includes/enter.lua reads to a script's arguments, and any names that have to be declared.
   * `storesIn` is one of the script's buckets, if the script may store values.
   */
  introduce(args: Data[], declared: Data[], storesIn: Data | undefined): void;
}

/** The call that an operation is a part of. */
export interface ParentCall {
  accept(operation: Operation, reply: Reply): void;
  /** The error that the call is going to fail with, if the script has replied with a value of another type. */
  typeError(operation: Operation, reply: Reply): Error | undefined;
  /** For a tracer: the command that the application called, and the operation's key as the application knows it. */
  describe(operation: Operation): [command: string, key: Data | undefined];
  /** Tells `reconnectOnError` of an error that is about to fail the call. Gives whether to send the call again. */
  resendsAfter(error: Error, operation: Operation): boolean;
  /** Addresses the operation again, by the layout that is in force now. */
  address(operation: Operation): void;
  /** Reads the manifest again, after the script has found that the operation's layout is not the stored one. */
  reopen(operation: Operation): Promise<void>;
  /** Decodes a stored value that the script could not compare or unpack, and tells the operation what it is. */
  decode(operation: Operation, stored: Buffer): Promise<void>;
}

const NONE: readonly Data[] = [];

/** One thing that the entries script does to one key. */
export class Operation {
  readonly kind: OperationKind;
  /** Whether it sets a deadline that is too late for a packed key. */
  isTooLong = false;
  /** The type of key whose bytes it writes or reads. */
  type: KeyType = 'string';
  /** Which of its call's namespaces it is in. */
  handleIndex = 0;
  /** Set for a key that no route covers, in a call with routed keys. `key` is then its whole name. */
  isOutside = false;
  /** Set if a native command needs its routed key next, so that it is not to be packed. */
  staysPlain = false;
  /** Set if its key may have to be packed afterwards, even if it was not packed before. */
  mayLeaveOrdinary = false;
  /** If it is keyless, what a tracer is to show as its key. */
  shownKey: Data | undefined;
  /** Set if its script must not read its bucket beforehand, which would count as a use. See lua/includes/inspect.lua. */
  hidesBucket = false;
  /** A command that the user must have the right to run. The operations of one call share the list. */
  rights: readonly Data[] | undefined;
  /** How often it has been prepared anew. */
  revisions = 0;

  // Its call fills in the following when it is made.
  parent!: ParentCall;
  index = 0;
  hash = 0;
  /** The number by which the gate knows its key. */
  keyId = 0;
  sequence: Sequence | undefined;

  // Its call fills in the following once the layout is known.
  layout!: ScriptLayout;
  bucket = '';
  /** Equal for operations that may share a script, because one server is sure to have their buckets. */
  group = '';
  /** See lua/includes/leaf_index.lua. */
  hint = 0;
  /** Under a route, the name that the key has while it is an ordinary one. */
  plainName: Data | undefined;
  /** The field, the value, the condition and `options`, as the script takes them. */
  args = NONE;
  bytes = 0;
  /** A further name that the script may touch. */
  declares: string | undefined;

  constructor(
    readonly name: OperationName,
    public key: Data,
    public options = NONE,
    readonly value?: Data,
    readonly condition?: Condition,
  ) {
    this.kind = OPERATIONS[name];
  }

  of(type: KeyType): this {
    this.type = type;
    return this;
  }

  lasting({ isTooLong }: { isTooLong: boolean }): this {
    this.isTooLong = isTooLong;
    return this;
  }
}
