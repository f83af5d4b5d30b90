import { type Data, MAX_KEY_BYTES } from './data';
import { Glob } from './glob';
import { patternOf, type StoredRoute } from './manifest';
import { isOwnName } from './names';

/** The names that a route covers, whatever its exceptions. It goes by the name alone, so all clients agree. */
export class Coverage {
  private readonly glob: Glob;
  private readonly mostBytes: number;
  /** A pattern can match the keys of any namespace. A prefix covers all names that have it, as it does in version 2. */
  private readonly skipsOwnNames: boolean;

  constructor(route: Pick<StoredRoute, 'prefix' | 'match'>) {
    this.glob = new Glob(patternOf(route));
    this.mostBytes = Buffer.byteLength(route.prefix) + MAX_KEY_BYTES;
    this.skipsOwnNames = route.match !== undefined;
  }

  /** A name that is too long to be packed is not covered. */
  has(name: Data): boolean {
    if (name.length > this.mostBytes || !this.glob.matches(name)) return false;
    if (name.length * 3 > this.mostBytes && Buffer.byteLength(name) > this.mostBytes) return false;
    return !this.skipsOwnNames || !isOwnName(name.toString());
  }
}
