// Passes bytes between clients and a server. A test can hold the replies back, or send the clients to another server.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { Redis } from 'ioredis';
import { HOST } from './servers';

/** Starts relays that last for one test. */
export function useRelays() {
  const stops = [];
  afterEach(() => stops.splice(0).forEach((stop) => stop()));
  return async (servers) => {
    let { port } = servers.target;
    const upstreams = new Set<Socket>();
    const listener = createServer({ noDelay: true }, (socket) => {
      const upstream = connect({ port, host: HOST, noDelay: true });
      upstreams.add(upstream);
      socket.pipe(upstream);
      upstream.on('data', (bytes) => socket.write(bytes));
      for (const side of [socket, upstream]) {
        side.on('error', () => {}).on('close', () => [socket, upstream].forEach((one) => one.destroy()));
      }
    });
    await once(listener.listen(0, HOST), 'listening');
    const cut = () => upstreams.forEach((upstream) => upstream.destroy());
    stops.push(cut, () => listener.close());
    return {
      connect: (options = {}) =>
        servers.adopt(
          new Redis((listener.address() as AddressInfo).port, HOST, { retryStrategy: () => 5, ...options }),
        ),
      hold: () => upstreams.forEach((upstream) => upstream.pause()),
      release: () => upstreams.forEach((upstream) => upstream.resume()),
      /** Gives a function that tells how often the client has had to wait for replies since. Each wait then takes 30 ms. */
      countRoundTrips(client) {
        let [count, isWaiting] = [0, false];
        const write = client.stream.write.bind(client.stream);
        client.stream.write = (bytes) => {
          if (!isWaiting) {
            [count, isWaiting] = [count + 1, true];
            this.hold();
            setTimeout(() => {
              this.release();
              client.stream.prependOnceListener('data', () => (isWaiting = false));
            }, 30);
          }
          return write(bytes);
        };
        return () => count;
      },
      /** Ends the connections. New ones go to the server of this deployment. */
      switchTo(others) {
        ({ port } = others.target);
        cut();
      },
    };
  };
}
