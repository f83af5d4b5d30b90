/** What `move` says before, during and after its work. */
import type { MovePhase, MoveResult } from '../tools/transfer/move';
import { nonZero, table } from './report';
import { number, paragraph, printable, size } from './text';

interface Move {
  readonly namespace: string;
  readonly back?: boolean;
  readonly dryRun?: boolean;
  readonly rate?: number;
}

/** What a move will do, and what it needs. */
export function plan({ namespace, back, rate }: Move, pattern: string, except: string[]): string {
  const [name, keys] = [printable(namespace), printable(pattern)];
  const but = except.length > 0 ? `, except ${except.map(printable).join(', ')},` : '';
  const pace = rate === undefined ? '' : ` It moves at most ${number(rate)} keys a second.`;
  const what = back
    ? `A move back turns the entries of ${name} into ordinary keys that match ${keys}.`
    : `A move packs the string keys that match ${keys}${but} into ${name}.`;
  const needs = back
    ? 'The server needs room for the ordinary keys. Every process must keep the route until the move has ended.'
    : 'Every process that uses these keys must have the route. One without it will not find the packed keys.';
  const safety = 'The application can keep running. If the move is stopped, run it again.';
  return [what + pace, needs, safety].map((text) => paragraph(text)).join('\n');
}

export const PHASES: Record<MovePhase, string> = {
  waiting: 'Waiting a few seconds, until every client has seen that a move has begun.',
  learning: 'Sampling the values.',
  moving: 'Moving the keys.',
};

function blockersText({ blockers }: MoveResult): string[] {
  if (blockers.length === 0) return [];
  return [
    paragraph('The move would be refused. The application has used these commands, which need a real string key:'),
    table(
      blockers.map(({ command, key }) => [command, printable(key)]),
      '  ',
    ),
    paragraph('Add those keys to the except option of packRoute and deploy that, or add --force.'),
  ];
}

export function moved(result: MoveResult, { back, dryRun }: Move): string {
  const counts = [
    [dryRun ? 'to move (dry run)' : 'keys moved', result.moved] satisfies [string, number],
    ...nonZero([
      ['left, not strings', result.otherTypes],
      ['left, too large', result.tooLarge],
      ['left, kept changing', result.changed],
    ]),
  ];
  if (dryRun) return [table(counts), ...blockersText(result)].join('\n\n');
  const summary = table([
    ...counts,
    ['server memory before', size(result.memoryBefore)],
    ['server memory after', size(result.memoryAfter)],
    ['route state', result.state],
  ]);
  if (back) return `${summary}\n\nNothing is packed now, so the application can drop its packRoute line.`;
  const savedNothing = result.moved > 0 && (result.memoryAfter ?? 0) >= (result.memoryBefore ?? Infinity);
  const advice = 'The server uses no less memory than before. packhash stats may say why, and --back undoes the move.';
  return savedNothing ? `${summary}\n\n${paragraph(advice)}` : summary;
}
