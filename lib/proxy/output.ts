import type { Socket } from 'node:net';
import { setImmediate } from 'node:timers';

/** About what Node keeps for each write that waits, beside its bytes. */
const BYTES_PER_WRITE = 256;

/** Joining more bytes than this would cost more than it saves. */
const MOST_JOINED = 65_536;

const due: Output[] = [];

function flushAll(): void {
  for (const output of due.splice(0)) output.flush();
}

/**
 * Joins what is written to a socket in one turn of the event loop. All sockets are then written to in a row, which
 * wakes the server less often.
 */
export class Output {
  /** About how much memory the bytes take that the system has not accepted yet. */
  waiting = 0;
  private parts: Buffer[] = [];
  private length = 0;

  /** `onWritten` is called whenever `waiting` has fallen. */
  constructor(
    private readonly socket: Socket,
    private readonly onWritten?: () => void,
  ) {}

  write(bytes: Buffer): void {
    if (this.length + bytes.length > MOST_JOINED) this.flush();
    if (this.parts.push(bytes) === 1 && due.push(this) === 1) setImmediate(flushAll);
    this.length += bytes.length;
  }

  flush(): void {
    const { parts, length, socket } = this;
    if (parts.length === 0) return;
    [this.parts, this.length] = [[], 0];
    if (!socket.writable) return;
    const cost = length + BYTES_PER_WRITE;
    this.waiting += cost;
    socket.write(parts.length === 1 ? (parts[0] as Buffer) : Buffer.concat(parts, length), () => {
      this.waiting -= cost;
      this.onWritten?.();
    });
  }
}
