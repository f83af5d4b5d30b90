import { PackError } from '../errors';
import { type Manifest, parseManifest, serializeManifest } from '../format/manifest';
import { DEFAULT_LISTPACK_ENTRIES } from '../format/sizing';
import { type PackOptions, reconcile, sizeBuckets } from './options';
import type { ServerLimits } from './server-limits';
import type { Site } from './site';
import { survey } from './survey';

/** The manifest that these options give a namespace which has none. Throws if its names are taken. */
export async function proposeNew(site: Site, options: PackOptions, limits: ServerLimits): Promise<Manifest> {
  if (options.buckets !== undefined || options.expectedKeys === undefined) {
    return survey(site, [options.buckets ?? sizeBuckets({})], options);
  }
  const server = limits.known ?? (await limits.ask());
  const entries = options.maxListpackEntries ?? Math.min(server?.entries ?? Infinity, DEFAULT_LISTPACK_ENTRIES);
  // redis-packhash sizes for 512 entries whatever the server allows, so its data may have the second count.
  return survey(site, [sizeBuckets({ ...options, maxListpackEntries: entries }), sizeBuckets(options)], options);
}

/**
 * Settles on a manifest, starting from the `found` one: that with the options applied, or else what `propose` gives.
 * With `create` it is also stored, and if another client gets in first, this starts over from that client's.
 */
export async function establish(
  site: Site,
  found: string | undefined,
  options: PackOptions,
  create: boolean,
  propose: () => Promise<Manifest>,
): Promise<{ manifest: Manifest; text: string | undefined }> {
  for (let text = found; ;) {
    const stored = text === undefined ? undefined : parseManifest(site.names.manifest, text);
    let manifest: Manifest;
    try {
      manifest = stored ? reconcile(site.name, stored, options) : await propose();
    } catch (error) {
      // What the survey found may be the first writes of a process that created the namespace meanwhile.
      if (stored || !(error instanceof PackError) || (text = await site.manifest()) === undefined) throw error;
      continue;
    }
    const wanted = serializeManifest(manifest);
    if (!create || (stored && wanted === serializeManifest(stored))) return { manifest, text };
    text = await site.manifest(text, wanted);
    if (text === wanted) return { manifest, text };
  }
}
