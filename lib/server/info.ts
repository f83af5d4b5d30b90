/** Reads what a server says of itself, in INFO and CONFIG GET. */
import type { Server } from '../ioredis/connection';

/** The fields of one section of INFO, or of the default sections. Empty where the server refuses it. */
export async function infoOf(server: Server, ...section: [] | [string]): Promise<Map<string, string>> {
  const text = ((await server('info', ...section)) as Buffer | null)?.toString() ?? '';
  return new Map([...text.matchAll(/^(\w+):(.*)$/gm)].map(([, name = '', value = '']) => [name, value]));
}

/** One field of INFO, from each server that gives it. */
export async function info(servers: readonly Server[], section: string, field: string): Promise<string[]> {
  const answers = await Promise.allSettled(servers.map((server) => infoOf(server, section)));
  return answers.flatMap((answer) => (answer.status === 'fulfilled' ? (answer.value.get(field) ?? []) : []));
}

/** The members of a map, which RESP2 gives as a flat array, and RESP3 may give as an object. */
export function membersOf(reply: unknown): Map<string, unknown> {
  const flat: unknown[] = Array.isArray(reply) ? reply : Object.entries(reply ?? {}).flat();
  return new Map(flat.flatMap((name, i) => (i % 2 === 0 ? [[String(name), flat[i + 1]]] : [])));
}

/** The settings whose names match a pattern. Empty where the server refuses CONFIG. */
export async function configOf(server: Server, pattern: string): Promise<Map<string, string>> {
  const settings = membersOf(await server('config', 'GET', pattern));
  return new Map([...settings].map(([name, value]) => [name, String(value)]));
}
