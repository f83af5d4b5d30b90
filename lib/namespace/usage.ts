import { FORMAT } from '../format/constants';
import { ignore } from '../errors';
import { type Manifest } from '../format/manifest';
import type { Layout } from './layout';
import type { Namespace } from './namespace';

const tried = new WeakSet<Layout>();

/** Whether a route is still waiting for its first use. The manifest of an older format does not tell. */
export const isUnused = ({ route, format }: Manifest) => format >= FORMAT && route?.state === 'plain' && !route.used;

/** Notes in the manifest that a routed command has been called, for `move` to see. */
export function noteUse(namespace: Namespace, layout: Layout): void {
  if (!isUnused(layout.manifest) || tried.has(layout)) return;
  tried.add(layout);
  namespace
    .amend((stored) =>
      stored.route && isUnused(stored) ? { ...stored, route: { ...stored.route, used: true } } : stored,
    )
    .catch(ignore);
}
