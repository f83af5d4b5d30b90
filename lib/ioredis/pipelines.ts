/** Takes over ioredis's pipelines at `exec`, and its auto-pipelining, so that their commands can wait at the gate. */
import { Writable } from 'node:stream';
import { withCallback } from './callbacks';
import { traitsOf } from './command-table';
import { attach, attached } from './internals';
import type { Client, Command, Method, Outcome, RawClient, RawCommand, RawPipeline, Reply } from './internals';

/** Says what has become of a pipeline. ioredis calls `exec` again to follow a redirect. */
const FATE = Symbol('fate');

type Taken = RawPipeline & { [FATE]?: 'taken' | 'left to ioredis' };

/** A step of a pipeline that is no ioredis command. It stands in the pipeline's list, and is given its outcome. */
export class PipelineSlot {
  readonly name = 'pack';
  private readonly position: number;
  private readonly pipeline: RawPipeline;

  constructor(pipeline: object) {
    this.pipeline = pipeline as RawPipeline;
    this.position = this.pipeline._queue.push(this) - 1;
  }

  fill(outcome: Outcome): void {
    this.pipeline.fillResult(outcome, this.position);
  }

  /** ioredis calls this on each reply in the result of EXEC. */
  transformReply(reply: unknown): unknown {
    return reply;
  }
}

export const clientOf = (pipeline: object): object => (pipeline as RawPipeline).redis;

/** A pipeline whose `exec` has been called. It resolves by itself once each of its steps has been settled. */
export class Pipeline {
  readonly steps: readonly (Command | PipelineSlot)[];

  constructor(
    private readonly raw: Taken,
    private readonly exec: RawPipeline['exec'],
  ) {
    this.steps = raw._queue.slice() as (Command | PipelineSlot)[];
    raw[FATE] = 'taken';
    raw.replyPending = this.steps.length;
    raw.nodeifiedPromise = true;
    // Otherwise ioredis would send all the steps again if they failed with a redirect.
    raw.isCluster = false;
    for (const step of this.steps) if (!(step instanceof PipelineSlot)) (step as RawCommand).hasEntered = true;
  }

  /** Lets ioredis send it, as if the plugin were not there. */
  sendWhole(): void {
    const { raw } = this;
    raw[FATE] = 'left to ioredis';
    raw.isCluster = raw.redis.isCluster;
    // If a Cluster refuses the pipeline, its commands are never settled, and others may wait for one that blocks.
    this.exec.call(raw).catch((error: unknown) => {
      for (const step of this.steps) if (traitsOf(step).mayBlock) (step as Command).reject(error as Error);
    });
  }

  /** Sends one of its commands as if it had been called on the client. */
  sendAlone(command: Command): void {
    const own = command as RawCommand;
    if (this.raw.redis.isCluster && own.getSlot() === null) {
      // A command with no key, such as WAIT, goes where the pipeline would have gone.
      own.slot = (this.steps as Partial<RawCommand>[]).find((step) => step.getKeys?.().length)?.getSlot?.() ?? null;
    }
    // After a dropped connection, ioredis aborts the commands of a pipeline that are not numbered in sequence.
    this.raw.redis.sendCommand(Object.assign(own, { pipelineIndex: undefined, needsMaster: true }));
  }
}

const INTERCEPTOR = Symbol('interceptor');

type Interceptor = (pipeline: Pipeline) => void;

/** From now on, `interceptor` gets each pipeline of the client at its `exec`, and has to send or settle its steps. */
export function interceptPipelines(client: Client, interceptor: Interceptor): void {
  attach(client, INTERCEPTOR, interceptor);
}

/** Wraps `exec` on the prototype of pipelines. */
export function watchPipelines(exec: RawPipeline['exec']): RawPipeline['exec'] {
  return function (this: Taken, ...args) {
    if (this[FATE] === 'taken') return this.promise;
    const interceptor = attached(this.redis, INTERCEPTOR) as Interceptor | undefined;
    // While a MULTI is open, `exec` only adds the EXEC.
    if (!interceptor || this[FATE] || this._transactions > 0 || this._queue.length === 0) return exec.apply(this, args);
    interceptor(new Pipeline(this, exec));
    return withCallback(this.promise, args[0]);
  };
}

/** Wraps `multi` on the prototype of clients. */
export function watchTransactions(multi: Method): Method {
  return function (...args) {
    const pipeline = multi.apply(this, args) as Taken;
    const { exec } = pipeline;
    if (!pipeline.isCluster) return pipeline;
    // Until a Cluster is ready, ioredis puts this `exec` off, and later commands would pass the transaction.
    pipeline.exec = (callback) => {
      if (!pipeline[FATE] && attached(this, INTERCEPTOR)) pipeline.isCluster = false;
      return exec.call(pipeline, callback);
    };
    return pipeline;
  };
}

/** A stand-in that writes the same bytes as a command, and keeps the reply for itself. */
export function standInFor(command: Command): Command {
  const own = command as RawCommand;
  const standIn = Object.assign(Object.create(command) as RawCommand, {
    callback: undefined,
    toWritable(socket: Writable) {
      // A script of the application's takes itself for loaded once it has been written, even in a refused transaction.
      const written = own.toWritable(own.wasWritten ? new Writable() : socket);
      own.wasWritten = true;
      return written;
    },
    transformReply: (reply: unknown) => reply,
    setReplyContext: (context: unknown) => own.setReplyContext?.(context),
  });
  standIn.initPromise();
  return standIn;
}

/** Sends a command past the gate, and leaves it unsettled. `answer` gets the outcome. `isOwn` is as in `RawCommand`. */
export function sendStandIn(
  client: Client,
  command: Command,
  isOwn: boolean,
  answer: (error: unknown, reply?: Reply) => void,
): void {
  const standIn = Object.assign(standInFor(command), { isOwn });
  standIn.promise.then((reply) => answer(undefined, reply), answer);
  (client as RawClient).sendCommand(standIn as RawCommand);
}

/** Sends commands in one write to one server, past the gate. */
export function sendTogether(client: Client, commands: readonly Command[]): Promise<Outcome[]> {
  const pipeline: Taken = (client as RawClient).pipeline();
  pipeline[FATE] = 'left to ioredis';
  for (const command of commands) pipeline.sendCommand(command as RawCommand);
  return pipeline.exec();
}

/** The functions that settle the promises of an auto-pipeline's commands. */
export function callbacksOf(pipeline: RawPipeline): ((...outcome: Outcome) => void)[] {
  const key = Object.getOwnPropertySymbols(pipeline).find(({ description }) => description === 'callbacks');
  return Reflect.get(pipeline, key as symbol) as ReturnType<typeof callbacksOf>;
}

function sendAutoPipelines({ _autoPipelines }: RawClient): void {
  for (const [node, pipeline] of _autoPipelines) {
    _autoPipelines.delete(node);
    const callbacks = callbacksOf(pipeline);
    (pipeline as Taken)[FATE] = 'left to ioredis';
    void pipeline.exec((error: Error | null, outcomes?: Outcome[]) => {
      callbacks.forEach((callback, i) => callback(...(outcomes?.[i] ?? [error])));
    });
  }
}

/**
 * Stops ioredis from gathering the client's commands, because the gate has to see each when it is called. The outbox
 * gathers them instead. ioredis leaves a client alone that says it is a pipeline, and then looks for its `redis`.
 * What it has gathered is sent now. A Cluster that is not ready has put that off, and the promise tells when it is done.
 */
export function stopAutoPipelining(client: RawClient): Promise<void> | undefined {
  Object.defineProperties(client, { isPipeline: { value: true }, redis: { value: client, writable: true } });
  sendAutoPipelines(client);
  const putOff = client._readyDelayedCallbacks;
  if (!putOff?.length) return undefined;
  return new Promise((resolve) =>
    putOff.push(() => {
      sendAutoPipelines(client);
      resolve();
    }),
  );
}
