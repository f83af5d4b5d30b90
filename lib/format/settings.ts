import {
  MAY_GROW,
  REFUSE_IF_MISSING,
  RESTORE_IF_MISSING,
  ROUTE_MIXED,
  ROUTE_PACKED,
  ROUTE_PLAIN,
  SLOTS_CAN_MOVE,
} from './constants';
import type { RouteState } from './manifest';

export interface Settings {
  readonly isCluster: boolean;
  readonly grow?: boolean;
  readonly route?: RouteState;
  /** What a write does if the manifest is missing. Without it, the write goes ahead. */
  readonly ifMissing?: 'restore' | 'refuse';
  /** The listpack limits. A script that stores nothing needs none. */
  readonly entries?: number;
  readonly bytes?: number;
}

const FLAGS = {
  plain: ROUTE_PLAIN,
  mixed: ROUTE_MIXED,
  packed: ROUTE_PACKED,
  restore: RESTORE_IF_MISSING,
  refuse: REFUSE_IF_MISSING,
};

/** The number that lua/includes/parse_settings.lua reads. A limit that has too many digits for it is lowered. */
export function encodeSettings({ isCluster, grow, route, ifMissing, entries = 0, bytes = 0 }: Settings): string {
  const flags =
    (isCluster ? SLOTS_CAN_MOVE : 0) +
    (grow ? MAY_GROW : 0) +
    (route ? FLAGS[route] : 0) +
    (ifMissing ? FLAGS[ifMissing] : 0);
  return String((Math.min(bytes, 999_999) * 1_000_000 + Math.min(entries, 999_999)) * 1000 + flags);
}
