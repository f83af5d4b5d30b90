import { ignore } from '../errors';
import { type Manifest, serializeManifest } from '../format/manifest';
import type { Layout } from './layout';
import type { Namespace } from './namespace';

const tried = new WeakSet<Layout>();

/** Whether a route is still waiting for its first use. Older formats cannot tell, because release 1.1 notes none. */
export const isUnused = ({ route, separates }: Manifest) => separates && route?.state === 'plain' && !route.used;

/**
 * Notes in the manifest that a routed command has been called, for `move` to see. That takes a single command, so a
 * process that quits after its first call still does it. If the manifest has changed, the next layout tries again.
 */
export function noteUse(namespace: Namespace, layout: Layout): void {
  const { manifest, location } = layout;
  if (!isUnused(manifest) || tried.has(layout)) return;
  tried.add(layout);
  const noted = { ...manifest, route: manifest.route && { ...manifest.route, used: true } };
  Promise.resolve()
    .then(() => location.manifest(serializeManifest(manifest), serializeManifest(noted)))
    .then(() => namespace.check())
    .catch(ignore);
}
