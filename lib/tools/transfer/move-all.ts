/** Moves several routes, one after the other, with one watch of the traffic for all of them. */
import { checkOptions } from '../../namespace/options';
import type { Session } from '../../namespace/session';
import { checkTraffic } from './checks';
import { MOVE_RULES, type MoveOptions, type MovePhase, type MoveResult, prepareMove, type PreparedMove } from './move';

/** `onPhase` is told the namespace, except for the watch. A route that fails gives its error, and the others go on. */
export async function moveAll(
  session: Session,
  namespaces: readonly string[],
  given: Omit<MoveOptions, 'onPhase'>,
  onPhase: (phase: MovePhase, namespace?: string) => void,
): Promise<Map<string, MoveResult | Error>> {
  const options = checkOptions<MoveOptions>(given, MOVE_RULES);
  const results = new Map<string, MoveResult | Error>();
  const waiting = new Map<string, PreparedMove>();
  const failed = (namespace: string) => (error: unknown) => results.set(namespace, error as Error);
  for (const namespace of namespaces) {
    await prepareMove(session, namespace, { ...options, onPhase: (phase) => onPhase(phase, namespace) })
      // A move back goes ahead at once, so that the next one measures the room that is left.
      .then(async (move) =>
        move.toWatch ? waiting.set(namespace, move) : results.set(namespace, await move.finish([])),
      )
      .catch(failed(namespace));
  }
  if (waiting.size === 0) return results;

  onPhase('watching');
  const routes = [...waiting.values()].flatMap(({ toWatch }) => toWatch ?? []);
  const findings = await checkTraffic(session, routes, options.watch);
  for (const [i, [namespace, move]] of [...waiting].entries()) {
    await move.finish(findings[i] ?? []).then((result) => results.set(namespace, result), failed(namespace));
  }
  return results;
}
