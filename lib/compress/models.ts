import { PackError } from '../errors';
import { toBuffer } from '../format/data';
import type { ModelNote } from '../format/manifest';
import { Model } from './model/model';
import type { Site } from '../namespace/site';
import { timing } from '../timing';

/** The models of one namespace that this client holds. While the namespace is in use, they are kept on the server. */
export class Models {
  readonly held = new Map<string, Model>();
  private readonly seenAt = new Map<string, number>();
  private readonly fetching = new Map<string, Promise<void>>();

  constructor(private readonly site: Site) {}

  wasJustSeen({ id }: Model): boolean {
    return performance.now() - (this.seenAt.get(id) ?? -Infinity) < timing.modelTrusted;
  }

  /** Fetches the listed models that it lacks and touches the others. With `restores`, it stores again any that has gone. */
  async sync(listed: readonly ModelNote[], restores: boolean): Promise<void> {
    const ids = new Set([...this.held.keys(), ...listed.map(({ id }) => id)]);
    await Promise.allSettled([...ids].map((id) => this.keep(id, restores)));
  }

  async keep(id: string, restores: boolean): Promise<void> {
    const model = this.held.get(id);
    const asked = performance.now();
    if (!model) return this.fetch(id);
    if (await this.site.touch(this.site.names.model(id))) return void this.seenAt.set(id, asked);
    this.seenAt.delete(id);
    // A restored model counts as seen only at the next check, when it has had time to reach the replicas.
    if (restores) await this.store(model);
  }

  /** Resolves to `taken` if another model has its id. */
  async store({ id, bytes }: Model): Promise<'created' | 'present' | 'taken'> {
    const { found = '' } = await this.site.exchange(this.site.names.model(id), undefined, bytes);
    return found === bytes ? 'created' : bytes.equals(toBuffer(found)) ? 'present' : 'taken';
  }

  /** Loads the model into `held`, if the server has it. */
  fetch(id: string): Promise<void> {
    const fetching = this.fetching.get(id) ?? this.load(id).finally(() => this.fetching.delete(id));
    this.fetching.set(id, fetching);
    return fetching;
  }

  private async load(id: string): Promise<void> {
    const name = this.site.names.model(id);
    const asked = performance.now();
    const { found } = await this.site.exchange(name);
    if (!found) return;
    // A copy, so that it keeps no network buffer alive.
    const model = new Model(Buffer.from(found));
    if (model.id !== id) throw new PackError('DAMAGED_VALUE', `The key ${name} does not hold the model of that name`);
    this.held.set(id, model);
    this.seenAt.set(id, asked);
  }
}
