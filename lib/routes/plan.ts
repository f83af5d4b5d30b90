/** A plan gives all routes of an application as one JSON object. */
import { isAbsolute } from 'node:path';
import { describe, PackError } from '../errors';
import { literalStart } from '../format/glob';
import { splitOptions, STRING } from '../namespace/options';
import { refuseOverlap } from './overlap';
import { Route, ROUTE_RULES, type RouteClient, type RouteOptions } from './route';

/**
 * Routes by their namespaces, each with its pattern as `match` and the options of `packRoute`.
 *
 * @example
 * const plan: RoutePlan = { 'packed:sess': { match: 't:*:sess:*', except: ['t:*:sess:*:lock'] } };
 */
export type RoutePlan = Record<string, { match: string } & RouteOptions>;

const ENTRY_RULES = { match: STRING, ...ROUTE_RULES };

const EXAMPLE = '{ "match": "sess:*" }';

const isObject = (value: unknown): value is object =>
  typeof value === 'object' && value !== null && !Array.isArray(value) && !Buffer.isBuffer(value);

function routeOf(namespace: string, entry: unknown, client: RouteClient): Route {
  const wrong = (why: string) => new PackError('INVALID_OPTION', `${why}, as in ${EXAMPLE}`);
  if (!isObject(entry)) throw wrong(`It is ${describe(entry)}, and must be an object`);
  const [{ match, ...own }, rest] = splitOptions<{ match?: string }>(entry, ENTRY_RULES);
  if (match === undefined) throw wrong('It needs a pattern');
  return new Route(namespace, match, { ...own, ...rest }, client);
}

/** Checks a whole plan. An error names the entry. */
export function routesOf(plan: unknown, client: RouteClient): Route[] {
  if (!isObject(plan)) {
    throw new PackError(
      'INVALID_ARGUMENT',
      `A plan must be an object such as { "packed:sess": ${EXAMPLE} }, not ${describe(plan)}`,
    );
  }
  const routes: Route[] = [];
  for (const [namespace, entry] of Object.entries(plan)) {
    try {
      const route = routeOf(namespace, entry, client);
      refuseOverlap(route, routes, client.prefix);
      routes.push(route);
    } catch (error) {
      const { code, message } = error as PackError;
      throw new PackError(code, `In the plan's entry ${describe(namespace)}: ${message}`);
    }
  }
  return routes;
}

/** A member of the outermost object: its name, the names of its own members, and the text up to its end. */
interface Member {
  readonly name: string;
  readonly options: string[];
  text: string;
}

/** Finds what JSON.parse does not tell: where a member ends, and whether a name comes twice. */
function membersIn(text: string): Member[] {
  const members: Member[] = [];
  let [depth, previous] = [0, ''];
  for (const { 0: token, index } of text.matchAll(/"(?:[^"\\\n]|\\.)*"|[{}[\],]/g)) {
    const member = members.at(-1);
    if (depth === 1 && member && /^[,}]$/.test(token)) member.text = text.slice(0, index);
    const isName = token.startsWith('"') && /^[,{]$/.test(previous);
    if (isName && depth === 1) members.push({ name: token, options: [], text });
    if (isName && depth === 2) member?.options.push(token);
    depth += /^[{[]$/.test(token) ? 1 : /^[}\]]$/.test(token) ? -1 : 0;
    previous = token;
  }
  return members;
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Reads and checks the text of a plan's file. An error names the entry. */
export function parsePlan(text: string): RoutePlan {
  const json = text.replace(/^\uFEFF/, '');
  const members = membersIn(json);
  let plan: unknown;
  try {
    plan = JSON.parse(json);
  } catch (error) {
    const broken = members.find((member) => !isJson(`${member.text}}`)) ?? members.at(-1);
    const where = broken ? ` at or near its entry ${broken.name}` : '';
    throw new PackError('INVALID_ARGUMENT', `The plan is not valid JSON${where}: ${(error as Error).message}`);
  }
  routesOf(plan, { prefix: '', isCluster: false });
  const refuse = (why: string) => new PackError('INVALID_ARGUMENT', why);
  // JSON.parse would keep the last of two, and the other would be missing without a word.
  const repeatedIn = (names: string[]) => names.find((name, i) => names.indexOf(name) < i);
  const entry = repeatedIn(members.map(({ name }) => name));
  if (entry) throw refuse(`The plan has the entry ${entry} twice. A namespace has only one route`);
  for (const { name, options } of members) {
    const option = repeatedIn(options);
    if (option) throw refuse(`The plan's entry ${name} has ${option} twice`);
  }
  return plan as RoutePlan;
}

/** On a Cluster, the namespace of a route cannot have a hash tag. */
export const withoutBraces = (name: string) => name.replace(/[{}]/g, '');

/** The default namespace of a route: `packed:acme:sess` for `acme:sess:*`, and `packed:t:sess` for `t:*:sess:*`. */
export function namespaceFor(pattern: string): string {
  const { text, rest } = literalStart(pattern);
  if (rest === '*') return `packed:${withoutBraces(text).replace(/:+$/, '')}`;
  const words = pattern.replace(/\\(.)|\[(?:\\.|[^\]])*\]/gs, '$1').match(/[\p{L}\p{N}]+(?:[-_.][\p{L}\p{N}]+)*/gu);
  return `packed:${words?.join(':') ?? 'keys'}`;
}

/** The path of a plan's file as `require` needs it, which would take a bare name for a package. */
export const requirePathOf = (file: string) => (isAbsolute(file) || /^\.\.?\//.test(file) ? file : `./${file}`);
