import type { ClientCall } from '../commands/namespaces';
import { analyze } from './analyze/analyze';
import { compress } from './maintain/compress';
import { copy, exportKeys } from './transfer/export';
import { importKeys } from './transfer/import';
import { move } from './transfer/move-all';
import { repair } from './maintain/repair';
import { stats } from './maintain/stats';
import { upgrade } from './maintain/upgrade';
import { trainFromServer } from './maintain/train';

export const TOOLS: Record<string, ClientCall> = {
  analyze,
  train: trainFromServer,
  import: importKeys,
  export: exportKeys,
  copy,
  stats,
  repair,
  upgrade,
  compress,
  move,
};
