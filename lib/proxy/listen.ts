/** Where the proxy listens. */
import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { lstatSync, rmSync } from 'node:fs';
import { type AddressInfo, BlockList, connect, isIPv6, type ListenOptions, type Server } from 'node:net';
import { describe, PackError } from '../errors';

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

/** Linux and macOS take this many bytes, and Node cuts a longer path short without a word. */
const LONGEST_PATH = 103;

const invalid = (message: string) => new PackError('INVALID_OPTION', message);

/** Takes a port, a host and a port, or the path of a socket. */
export async function placeOf(listen: string | number, allowRemote: boolean): Promise<ListenOptions> {
  const text = String(listen).trim();
  const [, path] = /^(?:unix:(?:\/\/)?)?((?!.*:\/\/)(?:.*\/.*|.*\.sock))$/.exec(text) ?? [];
  if (path && Buffer.byteLength(path) > LONGEST_PATH)
    throw invalid(`The path of a socket can have at most ${LONGEST_PATH} bytes`);
  if (path) return { path };

  const [, inBrackets, bare, port] = /^(?:redis:\/\/)?(?:(?:\[(.+)\]|([\w.-]*)):)?(\d{1,5})\/?$/.exec(text) ?? [];
  if (!(Number(port) < 2 ** 16))
    throw invalid('The address to listen on must look like 6380, 127.0.0.1:6380, [::1]:6380 or /path/to/proxy.sock');
  const { address, family } = await lookup(inBrackets ?? (bare || '127.0.0.1'));
  if (!allowRemote && !LOOPBACK.check(address, family === 6 ? 'ipv6' : 'ipv4')) {
    throw invalid(
      `${describe(address)} is not a loopback address. The proxy speaks no TLS to its clients, and lets them past ` +
        "the server's protected mode and its firewall. If that is safe here, add --allow-remote, or allowRemote in serve()",
    );
  }
  return { host: address, port: Number(port) };
}

/** A proxy that was killed leaves its socket's file behind. */
async function removeIfStale(path: string): Promise<void> {
  if (!lstatSync(path, { throwIfNoEntry: false })?.isSocket()) return;
  const probe = connect(path);
  await once(probe, 'connect').catch((error: unknown) => {
    if ((error as NodeJS.ErrnoException).code === 'ECONNREFUSED') rmSync(path);
  });
  probe.destroy();
}

/** Resolves to the address that it listens on, as `host:port` or a path. */
export async function listenOn(server: Server, place: ListenOptions): Promise<string> {
  if (place.path) await removeIfStale(place.path);
  await once(server.listen(place), 'listening');
  if (place.path) return place.path;
  const { address, port } = server.address() as AddressInfo;
  return `${isIPv6(address) ? `[${address}]` : address}:${port}`;
}
