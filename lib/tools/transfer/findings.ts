/** What the checks before a move, an export or a copy have found. */
import { PackError } from '../../errors';

/** A reason for which `packMove` refuses to start. */
export interface MoveObstacle {
  /** The kind of reason. */
  code:
    | 'NEEDS_REAL_KEY'
    | 'UNROUTED_CLIENT'
    | 'UNDECLARED_KEY'
    | 'UNUSED_ROUTE'
    | 'OVERLAP'
    | 'NOTIFICATIONS'
    | 'TRACKING'
    | 'SEARCH_INDEX'
    | 'NO_ROOM';
  /** The cause, with the client, the command and the key where they are known. It has no value. */
  message: string;
  /** What to do about it. */
  remedy: string;
}

/** An obstacle, or a sentence about something that could not be checked. */
export type Finding = MoveObstacle | string;

export const obstaclesIn = (findings: Finding[]) => findings.filter((finding) => typeof finding !== 'string');

export const warningsIn = (findings: Finding[]) => findings.filter((finding) => typeof finding === 'string');

/** Throws if there is an obstacle. */
export function refuse(findings: Finding[]): void {
  const obstacles = obstaclesIn(findings);
  if (obstacles.length === 0) return;
  const code = obstacles.some((obstacle) => obstacle.code === 'NO_ROOM') ? 'NO_ROOM' : 'ROUTED_KEY';
  const shown = obstacles.slice(0, 5).map(({ message, remedy }) => `${message}. ${remedy}`);
  throw new PackError(code, shown.join('.\n'));
}
