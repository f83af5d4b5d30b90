export type { PackCommands, PackKey, PackValue } from './client/types';
export { PackError, type PackErrorCode } from './errors';
export { fnv1a } from './format/fnv1a';
export { type PackClient, withPack } from './install';
export type { PackLayout } from './namespace/layout';
export { computeBuckets, type PackOptions } from './namespace/options';
export { PackHash, type PackHashOptions } from './pack-hash';
export { trainDictionary, type TrainOptions } from './tools/train';
