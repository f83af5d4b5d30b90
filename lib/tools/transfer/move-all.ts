/** Moves routes one after the other, with one watch of the traffic for all of them. */
import { checkOptions } from '../../namespace/options';
import type { Session } from '../../namespace/session';
import { checkTraffic } from './checks';
import { MOVE_RULES, type MoveOptions, type MovePhase, type MoveResult, prepareMove, type PreparedMove } from './move';

interface Listeners {
  /** It is told the namespace, except for the watch. */
  readonly onPhase: (phase: MovePhase, namespace?: string) => void;
  /** Unless it throws, the other routes go on. */
  readonly onFailure: (error: unknown, namespace: string) => void;
}

/** Gives the results of the routes that have not failed. */
export async function moveAll(
  session: Session,
  namespaces: readonly string[],
  given: Omit<MoveOptions, 'onPhase'>,
  { onPhase, onFailure }: Listeners,
): Promise<Map<string, MoveResult>> {
  const options = checkOptions<MoveOptions>(given, MOVE_RULES);
  const results = new Map<string, MoveResult>();
  const waiting = new Map<string, PreparedMove>();
  const failed = (namespace: string) => (error: unknown) => onFailure(error, namespace);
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

export async function move(session: Session, name: unknown, [given]: unknown[]): Promise<MoveResult> {
  const options = checkOptions<MoveOptions>(given, MOVE_RULES);
  const results = await moveAll(session, [name as string], options, {
    onPhase: (phase) => options.onPhase?.(phase),
    onFailure(error) {
      throw error;
    },
  });
  return results.get(name as string) as MoveResult;
}
