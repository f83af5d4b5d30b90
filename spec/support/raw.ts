// A client that shows the bytes of each reply, and proxies that last for one test. It shares no code with the proxy.
import { once } from 'node:events';
import { connect } from 'node:net';
import { serve } from '../../lib/proxy';
import { HOST } from './servers';

/** A command is a list of words, or a line of them. The result has one character for each byte. */
export function frame(command) {
  const words = typeof command === 'string' ? command.split(' ') : command;
  const bytes = words.map((word) => (Buffer.isBuffer(word) ? word : Buffer.from(String(word))).toString('latin1'));
  return `*${bytes.length}\r\n${bytes.map((word) => `$${word.length}\r\n${word}\r\n`).join('')}`;
}

/** Where the value that starts at `at` ends, or Infinity if it is not all there. */
export function endOfValue(text, at = 0) {
  const lineEnd = at < text.length ? text.indexOf('\r\n', at) : -1;
  if (lineEnd < 0) return Infinity;
  const [type, count] = [text[at], Number(text.slice(at + 1, lineEnd))];
  let end = lineEnd + 2;
  if ('$=!'.includes(type) && count >= 0) end += count + 2;
  const values = { '*': count, '~': count, '>': count, '%': 2 * count, '|': 2 * count + 1 }[type] ?? 0;
  for (let i = 0; i < values && end <= text.length; i++) end = endOfValue(text, end);
  return end <= text.length ? end : Infinity;
}

export class RawClient {
  text = '';
  isClosed = false;
  socket;
  closed;
  wake = () => {};

  /** `address` is a port, `host:port` or a path. */
  constructor(address) {
    const port = Number(String(address).split(':').at(-1));
    this.socket = (port ? connect(port, HOST) : connect(address)).setNoDelay(true).setEncoding('latin1');
    this.socket.on('error', () => {}).on('data', (chunk) => ((this.text += chunk), this.wake()));
    this.closed = new Promise((resolve) => this.socket.on('close', resolve));
    this.closed.then(() => ((this.isClosed = true), this.wake()));
  }

  write(text) {
    return this.socket.write(text, 'latin1');
  }

  send(...commands) {
    return this.write(commands.map(frame).join(''));
  }

  /** The next frames. `closed` stands for each that never comes. */
  async read(count = 1) {
    const frames = [];
    while (frames.length < count) {
      const end = endOfValue(this.text);
      if (end < Infinity) {
        frames.push(this.text.slice(0, end));
        this.text = this.text.slice(end);
      } else if (this.isClosed) frames.push('closed');
      else await new Promise((resolve) => (this.wake = () => resolve(undefined)));
    }
    return frames;
  }

  /** Sends the commands in one write. */
  pipeline(...commands) {
    this.send(...commands);
    return this.read(commands.length);
  }

  async call(command) {
    return (await this.pipeline(command))[0];
  }

  /** Sends each command once the one before has its reply. */
  async inTurn(...commands) {
    const replies = [];
    for (const command of commands) replies.push(await this.call(command));
    return replies;
  }

  /** All that comes until the other side closes. */
  async rest() {
    await this.closed;
    return this.text;
  }
}

export const bulk = (text) => `$${text.length}\r\n${text}\r\n`;

export const PACKED_PLAN = { n: { match: 'k:*', start: 'packed', types: ['string', 'hash'] } };

/** Starts proxies and raw clients that last for one test. */
export function useProxies() {
  const [proxies, clients] = [[], []];
  afterEach(async () => {
    for (const { socket } of clients.splice(0)) socket.destroy();
    await Promise.all(proxies.splice(0).map((proxy) => proxy.close()));
  });
  const rawClient = (address) => clients[clients.push(new RawClient(address)) - 1];
  async function startProxy(server, options = {}) {
    const proxy = await serve({ url: server.url, routes: PACKED_PLAN, ...options });
    proxies.push(proxy);
    return { ...proxy, connect: () => rawClient(proxy.address) };
  }
  return { rawClient, startProxy };
}

/** Resolves to the address that a proxy of the command line prints. */
export async function addressOf(child) {
  const [line] = await once(child.stdout, 'data');
  return /Listening on (\S+),/.exec(String(line))[1];
}
